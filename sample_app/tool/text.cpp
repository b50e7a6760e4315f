#include "text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8.h>

#include <optional>

namespace tool {
namespace {

struct Character {
    char32_t code;
    std::size_t size_in_bytes;
};

/// Returns nothing unless `text` begins with a valid UTF-8 character.
std::optional<Character> decode_first_character(std::string_view text) {
    constexpr std::size_t max_character_size = 4;
    const std::string_view start = text.substr(0, max_character_size);
    if (utf8::find_invalid(start.begin(), start.end()) == start.begin()) return std::nullopt;
    auto end = start.begin();
    const char32_t code = utf8::next(end, start.end());
    return Character{code, static_cast<std::size_t>(end - start.begin())};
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
    return fmt::format("{}", fmt::join(parts, separator));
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
