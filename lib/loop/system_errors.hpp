#pragma once

#include <uvrdma/error.hpp>

#include <string_view>

namespace uvrdma::detail {

/// Returns the error for an errno value, with the call that failed (if any) and the cure (if known).
/// Without memory for the text, it is `no_memory()`.
Error system_error(int number, std::string_view call = {}) noexcept;
/// Does the same for a libuv status.
Error libuv_error(int status, std::string_view call = {}) noexcept;

} // namespace uvrdma::detail
