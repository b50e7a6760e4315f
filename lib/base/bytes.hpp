#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace uvrdma::detail {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

constexpr std::size_t kibibyte = 1024;
constexpr std::size_t mebibyte = 1024 * kibibyte;

/// What `part` leaves of `whole`, which is nothing if it is larger.
constexpr std::size_t rest_of(std::size_t whole, std::size_t part) {
    return whole - std::min(whole, part);
}

template <std::unsigned_integral T> constexpr T to_big_endian(T value) {
    if constexpr (std::endian::native == std::endian::big || sizeof(T) == 1) {
        return value;
    } else if constexpr (sizeof(T) == 2) {
        return __builtin_bswap16(value);
    } else if constexpr (sizeof(T) == 4) {
        return __builtin_bswap32(value);
    } else {
        return __builtin_bswap64(value);
    }
}

/// Reads a big-endian number.
template <std::unsigned_integral T> T load(const std::byte* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return to_big_endian(value);
}

/// Writes a big-endian number, whose width the caller must spell out.
template <std::unsigned_integral T> void store(std::byte* to, std::type_identity_t<T> value) {
    value = to_big_endian(value);
    std::memcpy(to, &value, sizeof value);
}

/// Unlike memcpy, this accepts the null pointer of an empty span.
inline void copy_bytes(std::byte* to, Bytes from) {
    if (!from.empty()) std::memcpy(to, from.data(), from.size());
}

/// Returns the part of `bytes` that lies in [from, to).
inline Bytes slice_of(Bytes bytes, std::size_t from, std::size_t to) {
    from = std::min(from, bytes.size());
    return bytes.subspan(from, std::min(to, bytes.size()) - from);
}

/// For tokens: its time does not tell where the first difference is.
inline bool is_same_in_constant_time(Bytes one, Bytes other) {
    if (one.size() != other.size()) return false;
    volatile unsigned difference = 0;
    for (std::size_t index = 0; index < one.size(); ++index) {
        difference = difference | std::to_integer<unsigned>(one[index] ^ other[index]);
    }
    return difference == 0;
}

inline Bytes as_bytes(std::string_view text) {
    return std::as_bytes(std::span(text));
}

inline std::string as_string(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

} // namespace uvrdma::detail
