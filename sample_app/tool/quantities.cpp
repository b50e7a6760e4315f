#include "quantities.hpp"

#include "command_line.hpp"
#include "text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <sstream>

namespace tool {

namespace {

/// The factor that each unit stands for, by its name in lower case.
using Units = std::map<std::string, double>;

/// A double holds every whole number up to this one exactly.
constexpr double largest_quantity = 0x1p53;

std::string trim_and_lower(const std::string& text) {
    std::string result = trim(text);
    for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return result;
}

/// Tells whether `separator` parts `number` as the commas of "1,000,000" do. No such number begins with a zero.
bool is_in_thousands(const std::string& number, char separator) {
    const std::vector<std::string> groups = split(number, {separator});
    const std::string& first = groups.front();
    if (groups.size() < 2 || first.empty() || first.size() > 3 || first.starts_with('0')) return false;
    return std::all_of(groups.begin() + 1, groups.end(), [](const std::string& group) { return group.size() == 3; });
}

/// Removes the separators of thousands, where they can mean nothing else. A comma may also be a decimal comma,
/// so it stays in "1,500" of a unit that has fractions.
std::string remove_group_separators(std::string number, bool unit_has_fractions) {
    const std::string whole = split(number, ".").front();
    const bool may_be_decimal_comma = unit_has_fractions && whole == number && std::ranges::count(number, ',') == 1;
    const std::string fraction = number.substr(whole.size());
    if (is_in_thousands(whole, '_')) return join(split(whole, "_"), "") + fraction;
    if (is_in_thousands(whole, ',') && !may_be_decimal_comma) return join(split(whole, ","), "") + fraction;
    return number;
}

/// `kind` and `examples` are for the error message.
std::uint64_t parse_quantity(const std::string& text, const Units& units, const std::string& kind,
                             const std::string& examples) {
    const auto refusal = [&](const std::string& reason) {
        return UsageError(in_quotes(text) + " is not a " + kind + ": " + reason + "; write " + examples);
    };
    const std::string quantity = trim_and_lower(text);
    if (quantity.starts_with('-')) throw refusal("it is negative");
    const std::size_t number_length = std::min(quantity.find_first_not_of("0123456789.,_"), quantity.size());
    if (number_length == 0) throw refusal("it has no number");

    const std::string unit = trim(quantity.substr(number_length));
    if (!units.contains(unit)) throw refusal("the unit " + in_quotes(unit) + " is unknown");
    const double factor = units.at(unit);
    const bool unit_has_fractions = factor != 1;

    const std::string numeral = remove_group_separators(quantity.substr(0, number_length), unit_has_fractions);
    if (numeral.find(',') != std::string::npos) {
        throw refusal("its comma may be a decimal comma, and a fraction needs a point, as in 0.5");
    }
    if (!unit_has_fractions && is_in_thousands(numeral, '.')) throw refusal("a point does not part thousands");
    std::istringstream digits(numeral);
    double number = 0;
    digits >> number;
    if (digits.fail() || !digits.eof()) throw refusal("the number is malformed");

    const double value = number * factor;
    if (value > largest_quantity) throw refusal("it is too large");
    if (!unit_has_fractions && value != std::floor(value)) throw refusal("it is not whole");
    if (value > 0 && std::round(value) == 0) throw refusal("it is too small");
    return static_cast<std::uint64_t>(std::llround(value));
}

} // namespace

std::uint64_t parse_size(const std::string& text) {
    Units units{{"", 1}, {"b", 1}, {"byte", 1}, {"bytes", 1}};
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
    const Units units{{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"sec", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 3.6e6}};
    return std::chrono::milliseconds(parse_quantity(text, units, "time", "2s, 500ms or 1min"));
}

std::size_t parse_choice(const std::string& text, const std::vector<std::string>& choices) {
    const auto found = std::ranges::find(choices, trim_and_lower(text));
    if (found == choices.end()) throw UsageError(in_quotes(text) + " is not one of " + join(choices, ", "));
    return static_cast<std::size_t>(found - choices.begin());
}

std::string format_size(double bytes) {
    static constexpr std::array units{" B", " KiB", " MiB", " GiB", " TiB"};
    std::size_t unit = 0;
    double amount = bytes;
    while (amount >= 1024 && unit + 1 < units.size()) {
        amount /= 1024;
        ++unit;
    }
    return fmt::format("{:g}{}", std::round(amount * 10) / 10, units.at(unit));
}

} // namespace tool
