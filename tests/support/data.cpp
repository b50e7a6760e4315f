#include "support/data.hpp"

#include <cstring>

namespace test {
namespace {

constexpr std::uint64_t step = 0x9e3779b97f4a7c15;

std::uint64_t first_word(std::uint64_t seed) {
    return (seed + 1) * 0xd1342543de82ef95;
}

} // namespace

void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed) {
    std::uint64_t word = first_word(seed);
    for (; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word), word += step) {
        std::memcpy(bytes.data(), &word, sizeof word);
    }
    if (!bytes.empty()) std::memcpy(bytes.data(), &word, bytes.size());
}

bool is_pattern(std::span<const std::byte> bytes, std::uint64_t seed) {
    std::uint64_t word = first_word(seed);
    for (; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word), word += step) {
        if (std::memcmp(bytes.data(), &word, sizeof word) != 0) return false;
    }
    return bytes.empty() || std::memcmp(bytes.data(), &word, bytes.size()) == 0;
}

std::string pattern(std::size_t size, std::uint64_t seed) {
    std::string text(size, '\0');
    fill_pattern(std::as_writable_bytes(std::span(text)), seed);
    return text;
}

std::string from_hex(std::string_view hex) {
    std::string digits;
    std::string bytes;
    for (const char digit : hex) {
        if (digit != ' ') digits += digit;
        if (digits.size() < 2) continue;
        bytes += static_cast<char>(std::stoi(digits, nullptr, 16));
        digits.clear();
    }
    return bytes;
}

std::string to_hex(std::string_view bytes) {
    std::string hex;
    for (const char byte : bytes) {
        hex += "0123456789abcdef"[static_cast<unsigned char>(byte) >> 4];
        hex += "0123456789abcdef"[byte & 15];
    }
    return hex;
}

} // namespace test
