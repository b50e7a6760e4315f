#pragma once

#include "loop/system_errors.hpp"

#include <uv.h>

#include <span>

namespace uvrdma::detail {

/// Fills `bytes` from the system's generator, which is fit for keys. It throws an `Error` if that fails.
inline void fill_with_random(std::span<std::byte> bytes) {
    const int status = uv_random(nullptr, nullptr, bytes.data(), bytes.size(), 0, nullptr);
    if (status != 0) throw libuv_error(status, "uv_random");
}

} // namespace uvrdma::detail
