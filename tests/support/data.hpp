#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace test {

constexpr std::size_t KiB = 1024;
constexpr std::size_t MiB = 1024 * KiB;
constexpr std::size_t GiB = 1024 * MiB;

/// Bytes that depend on their position and on `seed`, so that a misplaced or stale piece shows.
std::string pattern(std::size_t size, std::uint64_t seed = 1);
void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed);
bool is_pattern(std::span<const std::byte> bytes, std::uint64_t seed);

/// "00 ff" to two bytes.
std::string from_hex(std::string_view hex);
std::string to_hex(std::string_view bytes);

inline std::span<const std::byte> bytes_of(std::string_view text) {
    return std::as_bytes(std::span(text));
}

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

} // namespace test
