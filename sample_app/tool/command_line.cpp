#include "command_line.hpp"

#include "addresses.hpp"
#include "text.hpp"

#include <uvrdma/version.h>

#include <fmt/format.h>

#include <getopt.h>
#include <iostream>

namespace tool {

namespace {

/// getopt_long returns a flag's index plus this number, which sets the long flags apart from all letters.
constexpr int first_flag_code = 256;

void print_help(const Command& command, const std::vector<Flag>& flags) {
    std::cout << command.usage << "\n\n" << command.description << "\n\n" << address_help << "\n\n";
    for (const Flag& flag : flags) {
        std::string spelling = std::string("--") + flag.name;
        if (flag.value_name) spelling += std::string(" ") + flag.value_name;
        std::cout << fmt::format("  {:22}{}\n", spelling, flag.help);
    }
}

std::vector<option> make_getopt_table(const std::vector<Flag>& flags) {
    std::vector<option> table;
    for (const Flag& flag : flags) {
        const int code = first_flag_code + static_cast<int>(table.size());
        table.push_back({flag.name, flag.value_name ? required_argument : no_argument, nullptr, code});
    }
    // An entry of zeros ends the table.
    table.push_back({});
    return table;
}

/// A letter may be one of several in a word such as -abc, so only getopt knows which one is meant.
std::string name_unknown_option(const std::string& last_word) {
    const bool is_letter = optopt > 0 && optopt < first_flag_code;
    if (is_letter) return {'-', static_cast<char>(optopt)};
    return last_word;
}

void apply_flag(const Flag& flag, const std::string& value) {
    try {
        flag.set(value);
    } catch (const UsageError& error) {
        throw UsageError(std::string("--") + flag.name + ": " + error.what());
    }
}

/// Applies the flags among `words`, and returns the other words.
std::vector<std::string> apply_flags(const std::vector<Flag>& flags, const Flag& help_flag, std::span<char*> words) {
    const std::vector<option> table = make_getopt_table(flags);
    opterr = 0;
    while (true) {
        const int code = getopt_long(static_cast<int>(words.size()), words.data(), ":h", table.data(), nullptr);
        if (code == -1) return {words.begin() + optind, words.end()};

        const std::string last_word = words[static_cast<std::size_t>(optind - 1)];
        if (code == ':') throw UsageError(last_word + " needs a value");
        if (code == '?') throw UsageError("unknown option " + name_unknown_option(last_word));
        const Flag& flag = code == 'h' ? help_flag : flags.at(static_cast<std::size_t>(code - first_flag_code));
        apply_flag(flag, optarg ? optarg : "");
    }
}

} // namespace

Flag switch_flag(const char* name, const char* help, bool& target) {
    return {name, nullptr, help, [&target](const std::string&) { target = true; }};
}

std::string version_line() {
    return std::string("uvrdma ") + uvrdma_version_string() + "\n";
}

std::vector<std::string> parse_command_line(const Syntax& syntax, std::span<char*> words) {
    std::vector<Flag> flags = syntax.flags;
    const auto show_help = [&](const std::string&) {
        print_help(syntax.command, flags);
        throw InformationPrinted();
    };
    const auto show_version = [](const std::string&) {
        std::cout << version_line();
        throw InformationPrinted();
    };
    const Flag help_flag{"help", nullptr, "show this help", show_help};
    flags.push_back(help_flag);
    flags.push_back({"version", nullptr, "show the version", show_version});

    std::vector<std::string> operands = apply_flags(flags, help_flag, words);
    if (operands.size() < syntax.min_operands) throw UsageError("an argument is missing");
    if (operands.size() > syntax.max_operands) {
        throw UsageError("unexpected " + in_quotes(operands[syntax.max_operands]));
    }
    return operands;
}

} // namespace tool
