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

template <class Number> Number random_number() {
    Number number{};
    fill_with_random(std::as_writable_bytes(std::span(&number, 1)));
    return number;
}

} // namespace uvrdma::detail
