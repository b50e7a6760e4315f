#include "quantities.hpp"

#include "command_line.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <sstream>

namespace tool {

namespace {

std::string tidied(const std::string& text) {
    const std::size_t first = text.find_first_not_of(" \t\r\n");
    if (first == std::string::npos) return "";
    std::string tidy = text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
    for (char& letter : tidy) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return tidy;
}

/// Takes out the commas or underscores of "1,000,000". Any others stay, to be refused: "1,5" may mean 1.5.
std::string without_grouping(std::string number) {
    std::size_t end = std::min(number.find('.'), number.size());
    for (; end > 4 && (number[end - 4] == ',' || number[end - 4] == '_'); end -= 4) number.erase(end - 4, 1);
    return number;
}

std::uint64_t parse_quantity(const std::string& text, const std::map<std::string, double>& units,
                             const std::string& kind, const std::string& examples) {
    const std::string tidy = tidied(text);
    const std::size_t length = std::min(tidy.find_first_not_of("0123456789.,_"), tidy.size());
    const auto refusal = [&](const std::string& why) {
        return UsageError("\"" + text + "\" is not a " + kind + ": " + why + "; write " + examples);
    };
    std::istringstream digits(without_grouping(tidy.substr(0, length)));
    double number = 0;
    if (length == 0) throw refusal(tidy.starts_with('-') ? "it is negative" : "it has no number");
    if (!(digits >> number) || !digits.eof()) throw refusal("the number is malformed");
    const auto unit = units.find(tidied(tidy.substr(length)));
    if (unit == units.end()) throw refusal("the unit \"" + tidied(tidy.substr(length)) + "\" is unknown");
    const double value = number * unit->second;
    if (value > 0x1p53) throw refusal("it is too large");
    if (unit->second == 1 && value != std::floor(value)) throw refusal("it is not whole");
    return static_cast<std::uint64_t>(std::llround(value));
}

} // namespace

std::uint64_t parse_size(const std::string& text) {
    std::map<std::string, double> units{{"", 1}, {"b", 1}, {"byte", 1}, {"bytes", 1}};
    double factor = 1;
    for (const std::string prefix : {"k", "m", "g"}) {
        factor *= 1024;
        for (const char* ending : {"", "i", "b", "ib"}) units[prefix + ending] = factor;
    }
    return parse_quantity(text, units, "size", "64, 64k or 1MiB");
}

std::uint64_t parse_count(const std::string& text) {
    return parse_quantity(text, {{"", 1}, {"k", 1e3}, {"m", 1e6}}, "count", "100 or 10k");
}

std::chrono::milliseconds parse_time(const std::string& text) {
    const std::map<std::string, double> units{{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"sec", 1e3}, {"m", 6e4}, {"min", 6e4}};
    return std::chrono::milliseconds(parse_quantity(text, units, "time", "2s, 500ms or 1min"));
}

std::size_t parse_choice(const std::string& text, const std::vector<std::string>& choices) {
    const auto found = std::find(choices.begin(), choices.end(), tidied(text));
    if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
    std::string all;
    for (const std::string& choice : choices) all += (all.empty() ? "" : ", ") + choice;
    throw UsageError("\"" + text + "\" is not one of " + all);
}

std::vector<std::string> split(const std::string& text, const std::string& separator) {
    std::vector<std::string> parts;
    for (std::size_t start = 0;;) {
        const std::size_t end = text.find(separator, start);
        parts.push_back(text.substr(start, end - start));
        if (end == std::string::npos) return parts;
        start = end + separator.size();
    }
}

std::string format_size(double bytes) {
    static constexpr std::array units{" B", " KiB", " MiB", " GiB", " TiB"};
    std::size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
    std::ostringstream text;
    text << std::round(bytes * 10) / 10 << units.at(unit);
    return text.str();
}

} // namespace tool
