#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tool {

/// The command line is wrong: exit code 2.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// --help or --version has been answered: exit code 0.
struct Answered : std::exception {};

struct Flag {
    const char* name;
    const char* value; ///< What the help calls its value; null if it takes none.
    const char* help;
    std::function<void(const std::string&)> set;
};

/// A flag with no value, which sets `target`.
Flag toggle(const char* name, const char* help, bool& target);

struct Syntax {
    const char* usage;
    std::size_t least_operands;
    std::size_t most_operands;
    std::vector<Flag> flags;
};

/// Applies the flags and gives the operands. `words` begin with the command's name.
std::vector<std::string> parse(const Syntax& syntax, std::span<char*> words);

std::string version_line();

} // namespace tool
