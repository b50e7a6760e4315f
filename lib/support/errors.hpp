#pragma once

#include <uvrdma/error.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace uvrdma::detail {

/// The error for an errno value, with the call that failed (if any) and the cure (if known).
Error system_error(int number, std::string_view call = {});
/// The same for a libuv status.
Error libuv_error(int status, std::string_view call = {});

/// The same cause, told as "context: message".
Error in_context(std::string_view context, const Error& error);

Error protocol_error(std::string_view what_the_peer_did);
Error out_of_memory(std::uint64_t size);

std::string describe_size(std::uint64_t bytes);
std::string describe_time(std::chrono::milliseconds time);

/// A peer's bytes, made safe to put in a message.
std::string printable(std::string_view bytes);

} // namespace uvrdma::detail
