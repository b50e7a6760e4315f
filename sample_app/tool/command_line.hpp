#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tool {

/// The command line is wrong. The exit status is 2.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// The help or the version has been printed, and nothing is left to do. The exit status is 0.
struct InformationPrinted : std::exception {};

struct Flag {
    const char* name;
    const char* value_name; ///< The help shows this for the value. It is null if the flag takes none.
    const char* help;
    std::function<void(const std::string&)> set;
};

/// Makes a flag that takes no value, and sets `target` to true.
Flag switch_flag(const char* name, const char* help, bool& target);

struct Command {
    std::string_view name;
    /// This is the command's line in `uvrdma --help`.
    const char* summary;
    /// The forms of the command line. They begin its help, and follow every UsageError.
    const char* usage;
    const char* description;
    /// `words` begin with the command's name. Returns the exit status.
    int (*run)(std::span<char*> words);
};

struct Syntax {
    const Command& command;
    std::size_t min_operands;
    std::size_t max_operands;
    std::vector<Flag> flags;
};

/// Applies the flags and returns the operands. `words` begin with the command's name.
std::vector<std::string> parse_command_line(const Syntax& syntax, std::span<char*> words);

std::string version_line();

} // namespace tool
