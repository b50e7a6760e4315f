#pragma once

#include <uvrdma/error.hpp>

#include <chrono>
#include <cstdint>
#include <new>
#include <string>
#include <string_view>

namespace uvrdma::detail {

/// What `std::bad_alloc` becomes. It is made in advance, so it can be had when nothing else can.
Error no_memory() noexcept;

/// The error that `make` gives, or `no_memory()` if there is no memory to make it.
template <class Make> Error or_no_memory(const Make& make) noexcept {
    try {
        return make();
    } catch (const std::bad_alloc&) {
        return no_memory();
    }
}

/// Runs `step`. Gives the Error that it throws, `no_memory()` if it runs out of memory, or else no error.
template <class Step> Error failure_of(Step&& step) noexcept {
    try {
        step();
        return {};
    } catch (const Error& error) {
        return error;
    } catch (const std::bad_alloc&) {
        return no_memory();
    }
}

/// The same cause, told as "context: message". Without memory for that, it is `error` as it was.
Error in_context(std::string_view context, const Error& error) noexcept;

/// For a setting of the user's: throws `rule` as `invalid_argument` unless it holds.
void require_argument(bool holds, const std::string& rule);

Error protocol_error(std::string_view what_the_peer_did);
Error out_of_memory(std::uint64_t size) noexcept;

std::string describe_size(std::uint64_t bytes);
std::string describe_time(std::chrono::milliseconds time);

/// A peer's bytes, made safe to put in a message.
std::string printable(std::string_view bytes);

} // namespace uvrdma::detail
