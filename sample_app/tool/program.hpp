#pragma once

#include "command_line.hpp"

#include <uvrdma/uvrdma.hpp>

namespace tool {

using namespace uvrdma;
using namespace std::chrono_literals;

/// What every command has: a loop, a session, an outcome and an answer to Ctrl-C.
class Program {
public:
    explicit Program(const SessionOptions& options = {});
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;

    static uv_loop_t* loop() { return uv_default_loop(); }

    /// Tells on stderr where it listens.
    void tell_address(const std::string& address);
    /// The same for a server, whose normal end is Ctrl-C.
    void announce(const std::string& address);
    /// Makes `run` return. The first call decides the outcome.
    void finish(const Error& error = {});
    /// Returns the exit code: 0, or 128 and the signal that interrupted it. Throws the Error of `finish`.
    int run();

    Session session;

private:
    std::array<uv_signal_t, 2> signals_{};
    std::optional<Error> outcome_;
    int interruption_ = 0;
    bool is_server_ = false;
};

/// --transport and --timeout.
std::vector<Flag> with_connection_flags(Options& options, std::vector<Flag> others);

/// What `UVRDMA_TRANSPORT` asks for; automatic if it is not set. Throws an Error.
Transport transport_from_environment();

/// For a failure that a server survives.
void warn(std::string_view message);
/// The Error for a libuv status.
Error uv_error(std::int64_t status, const std::string& subject);

// The commands. `words` begin with the command's name.
int bench(std::span<char*> words);
int check(std::span<char*> words);
int cat(std::span<char*> words);
int forward(std::span<char*> words);
int cp(std::span<char*> words);
int info(std::span<char*> words);
int ping(std::span<char*> words);

} // namespace tool
