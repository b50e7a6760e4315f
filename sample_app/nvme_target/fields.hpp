// Reads and writes the fields of NVMe's structures, whose numbers are little-endian.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace nvme {

template <std::unsigned_integral Number> Number load(std::span<const std::byte> bytes, std::size_t offset) {
    std::uint64_t number = 0;
    for (std::size_t index = 0; index < sizeof(Number); ++index) {
        number |= std::to_integer<std::uint64_t>(bytes[offset + index]) << (8 * index);
    }
    return static_cast<Number>(number);
}

template <std::unsigned_integral Number> void store(std::span<std::byte> bytes, std::size_t offset, Number number) {
    for (std::size_t index = 0; index < sizeof(Number); ++index) {
        bytes[offset + index] = static_cast<std::byte>(number >> (8 * index));
    }
}

/// Fills `field` with as much of `text` as fits, and then with `padding`.
inline void store_text(std::span<std::byte> field, std::string_view text, char padding) {
    std::ranges::fill(field, static_cast<std::byte>(padding));
    std::ranges::copy(std::as_bytes(std::span(text.substr(0, field.size()))), field.begin());
}

} // namespace nvme
