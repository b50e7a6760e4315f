#pragma once

#include "command_line.hpp"

#include <uvrdma/uvrdma.hpp>

namespace tool {

using namespace uvrdma;
using namespace std::chrono_literals;

/// The options of a command's connections, and those of its session.
struct CommandOptions : Options {
    SessionOptions session{};
};

/// Runs a command's loop and session until the command finishes, or until SIGINT or SIGTERM arrives.
class Program {
public:
    explicit Program(const SessionOptions& options);
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;

    static uv_loop_t* loop() { return uv_default_loop(); }

    /// Prints the address on standard error, where the session's log goes from then on.
    void announce_listener(const std::string& address);
    /// Does the same for a server, which runs until it is interrupted. A signal then counts as success.
    void announce_server(const std::string& address);
    /// Makes `run` return. The first call decides the outcome.
    void finish(const Error& error = {});
    /// Returns the exit status: 0, or 128 plus the number of the signal that ended it. Throws the Error of `finish`.
    int run();

    Session session;

private:
    void watch_signal(uv_signal_t& handle, int number);
    void on_signal(int number);

    uv_signal_t interrupt_signal_{};
    uv_signal_t terminate_signal_{};
    std::optional<Error> outcome_;
    int exit_status_ = 0;
    bool is_server_ = false;
};

/// Returns `flags` with --transport, --timeout and --secret-file added, which set `options`.
std::vector<Flag> with_connection_flags(CommandOptions& options, std::vector<Flag> flags);

/// Returns what `UVRDMA_TRANSPORT` asks for, which is automatic if it is not set. Throws an Error.
Transport transport_from_environment();

/// Returns what a line adds to the name of the transport: " (shared memory)", " (encrypted)" or an empty text.
std::string describe_path(const Endpoint& endpoint);
std::string describe_path(bool shares_memory, bool is_encrypted);
/// Says on standard error that `endpoint` is encrypted, or that it is not although the previous one was. It is silent
/// while nothing changes.
void announce_encryption(const Endpoint& endpoint);

/// Says in a sentence why `endpoint` does not use verbs. Returns an empty text unless it fell back.
std::string describe_fallback(const Endpoint& endpoint);
/// Prints that sentence on standard error, unless it was the same for the previous connection.
void warn_of_fallback(const Endpoint& endpoint);

/// Prints one line on standard error. It replaces any control characters in `message`.
void warn(std::string_view message);
/// Makes the Error for a negative libuv status.
Error uv_error(std::int64_t status, const std::string& subject);

} // namespace tool
