#include "program.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iomanip>
#include <iostream>

namespace {

struct Command {
    std::string_view name;
    const char* summary;
    int (*run)(std::span<char*>);
};

constexpr std::array commands{
    Command{"info", "list the RDMA devices, and say what is wrong", tool::info},
    Command{"check", "run every operation with verified bytes, and print a report", tool::check},
    Command{"ping", "check a peer", tool::ping},
    Command{"cp", "copy a file", tool::cp},
    Command{"bench", "measure latency, bandwidth and message rate", tool::bench},
    Command{"cat", "copy standard input and output to and from a peer", tool::cat},
    Command{"forward", "carry TCP connections over RDMA", tool::forward},
};

void print_help(std::ostream& out) {
    out << "usage: uvrdma COMMAND [--help] ...\n\n";
    for (const Command& command : commands) {
        out << "  " << std::left << std::setw(10) << command.name << command.summary << '\n';
    }
}

/// libuv aborts if one of its own descriptors gets the number of a standard one. Each stand-in is open for the
/// wrong direction, so that using it still fails as it would have.
void fill_closed_standard_descriptors() {
#ifndef _WIN32
    for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (fcntl(number, F_GETFD) < 0) open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
#endif
}

} // namespace

int main(int argc, char** argv) {
    fill_closed_standard_descriptors();
    const std::span words = std::span(argv, static_cast<std::size_t>(argc)).subspan(1);
    const std::string name = words.empty() ? "" : words.front();
    const auto command = std::ranges::find(commands, name, &Command::name);
    if (name == "--help" || name == "-h" || name == "help") {
        print_help(std::cout);
        return 0;
    }
    if (name == "--version") {
        std::cout << tool::version_line();
        return 0;
    }
    if (command == commands.end()) {
        if (!words.empty()) tool::warn("unknown command \"" + name + "\"");
        print_help(std::cerr);
        return 2;
    }
#ifdef SIGPIPE
    // A closed pipe or TCP socket is reported like any other error.
    std::signal(SIGPIPE, SIG_IGN);
#endif
    try {
        return command->run(words);
    } catch (const tool::InformationPrinted&) {
        return 0;
    } catch (const tool::UsageError& error) {
        tool::warn(std::string(error.what()) + " (see uvrdma " + name + " --help)");
        return 2;
    } catch (const uvrdma::Error& error) {
        tool::warn(error.message());
        return error == std::errc::invalid_argument ? 2 : 1;
    } catch (const std::exception& error) {
        tool::warn(error.what());
        return 1;
    }
}
