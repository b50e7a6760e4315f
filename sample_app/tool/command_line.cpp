#include "command_line.hpp"

#include <uvrdma/version.h>

#include <getopt.h>
#include <iomanip>
#include <iostream>

namespace tool {

namespace {

constexpr int first_flag = 256;

void print_help(const char* usage, const std::vector<Flag>& flags) {
    std::cout << usage << "\n\n";
    for (const Flag& flag : flags) {
        const std::string left = std::string("--") + flag.name + (flag.value ? std::string(" ") + flag.value : "");
        std::cout << "  " << std::left << std::setw(22) << left << flag.help << '\n';
    }
}

} // namespace

Flag toggle(const char* name, const char* help, bool& target) {
    return {name, nullptr, help, [&target](const std::string&) { target = true; }};
}

std::string version_line() {
    return std::string("uvrdma ") + uvrdma_version_string() + "\n";
}

std::vector<std::string> parse(const Syntax& syntax, std::span<char*> words) {
    std::vector<Flag> flags = syntax.flags;
    flags.push_back({"help", nullptr, "show this help", [&](const std::string&) {
                         print_help(syntax.usage, flags);
                         throw Answered();
                     }});
    flags.push_back({"version", nullptr, "show the version", [](const std::string&) {
                         std::cout << version_line();
                         throw Answered();
                     }});
    std::vector<option> options(flags.size() + 1);
    for (std::size_t index = 0; index < flags.size(); ++index) {
        options[index] = {flags[index].name, flags[index].value ? required_argument : no_argument, nullptr,
                          first_flag + static_cast<int>(index)};
    }

    opterr = 0;
    const auto count = static_cast<int>(words.size());
    for (int found = 0; (found = getopt_long(count, words.data(), ":h", options.data(), nullptr)) != -1;) {
        const std::string last = words[static_cast<std::size_t>(optind - 1)];
        if (found == ':') throw UsageError(last + " needs a value");
        if (found == '?') {
            const bool is_letter = optopt > 0 && optopt < first_flag;
            throw UsageError("unknown option " + (is_letter ? std::string{'-', static_cast<char>(optopt)} : last));
        }
        const Flag& flag = flags.at(found == 'h' ? syntax.flags.size() : static_cast<std::size_t>(found - first_flag));
        try {
            flag.set(optarg ? optarg : "");
        } catch (const UsageError& error) {
            throw UsageError(std::string("--") + flag.name + ": " + error.what());
        }
    }

    std::vector<std::string> operands(words.begin() + optind, words.end());
    if (operands.size() < syntax.least_operands) throw UsageError("an argument is missing");
    if (operands.size() > syntax.most_operands)
        throw UsageError("unexpected \"" + operands[syntax.most_operands] + "\"");
    return operands;
}

} // namespace tool
