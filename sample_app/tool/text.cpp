#include "text.hpp"

#include <array>
#include <bit>
#include <optional>

namespace tool {
namespace {

struct Character {
    char32_t code;
    std::size_t size_in_bytes;
};

/// Returns nothing unless `text`, which must not be empty, begins with valid UTF-8 (RFC 3629, section 3).
std::optional<Character> decode_first_character(std::string_view text) {
    const auto first_byte = static_cast<unsigned char>(text.front());
    const auto size = static_cast<std::size_t>(std::countl_one(first_byte));
    if (size == 0) return Character{first_byte, 1};
    if (size == 1 || size > 4 || size > text.size()) return std::nullopt;

    char32_t code = first_byte & (0x7fU >> size);
    for (const char next : text.substr(1, size - 1)) {
        const auto byte = static_cast<unsigned char>(next);
        if (std::countl_one(byte) != 1) return std::nullopt;
        code = (code << 6) | (byte & 0x3fU);
    }

    constexpr std::array<char32_t, 5> smallest_code_by_size{0, 0, 0x80, 0x800, 0x10000};
    const bool is_overlong = code < smallest_code_by_size.at(size);
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    if (is_overlong || is_surrogate || code > 0x10ffff) return std::nullopt;
    return Character{code, size};
}

bool is_control_character(char32_t code) {
    const bool commands_terminal = code < 0x20 || (code >= 0x7f && code <= 0x9f);
    const bool breaks_or_reorders_line = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return commands_terminal || breaks_or_reorders_line;
}

} // namespace

std::string trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const std::size_t first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return "";
    const std::size_t last = text.find_last_not_of(blanks);
    return std::string(text.substr(first, last + 1 - first));
}

std::vector<std::string> split(const std::string& text, const std::string& separator) {
    std::vector<std::string> parts;
    std::size_t start = 0;
    while (true) {
        const std::size_t end = text.find(separator, start);
        parts.push_back(text.substr(start, end - start));
        if (end == std::string::npos) return parts;
        start = end + separator.size();
    }
}

std::string join(const std::vector<std::string>& parts, const std::string& separator) {
    std::string text;
    for (std::size_t index = 0; index < parts.size(); ++index) {
        if (index > 0) text += separator;
        text += parts[index];
    }
    return text;
}

std::string in_quotes(std::string_view text) {
    return '"' + std::string(text) + '"';
}

std::string printable(std::string_view text) {
    std::string safe_text;
    while (!text.empty()) {
        const std::optional<Character> character = decode_first_character(text);
        if (character && !is_control_character(character->code)) {
            safe_text += text.substr(0, character->size_in_bytes);
            text.remove_prefix(character->size_in_bytes);
        } else {
            safe_text += '?';
            text.remove_prefix(1);
        }
    }
    return safe_text;
}

} // namespace tool
