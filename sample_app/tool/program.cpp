#include "program.hpp"

#include "quantities.hpp"
#include "secret_file.hpp"
#include "text.hpp"

#include <csignal>
#include <cstdlib>
#include <iostream>

namespace tool {
namespace {

Transport parse_transport(const std::string& text) {
    // The names are in the order of the enum's values.
    return static_cast<Transport>(parse_choice(text, {"automatic", "verbs", "software"}));
}

} // namespace

Program::Program(const SessionOptions& options) : session(loop(), options) {
    watch_signal(interrupt_signal_, SIGINT);
    watch_signal(terminate_signal_, SIGTERM);
}

void Program::watch_signal(uv_signal_t& handle, int number) {
    const uv_signal_cb forward_signal = [](uv_signal_t* signal, int received) {
        static_cast<Program*>(signal->data)->on_signal(received);
    };
    uv_signal_init(loop(), &handle);
    handle.data = this;
    uv_signal_start(&handle, forward_signal, number);
    // Waiting for a signal must not keep the loop alive.
    uv_unref(reinterpret_cast<uv_handle_t*>(&handle));
}

void Program::on_signal(int number) {
    if (!is_server_ && !outcome_) exit_status_ = 128 + number;
    finish();
}

void Program::announce_server(const std::string& address) {
    is_server_ = true;
    announce_listener(address);
}

void Program::announce_listener(const std::string& address) {
    session.on_log(warn);
    std::cerr << "listening on " + address + "\n";
}

void Program::finish(const Error& error) {
    if (!outcome_) outcome_ = error;
    uv_stop(loop());
}

int Program::run() {
    if (!outcome_) uv_run(loop(), UV_RUN_DEFAULT);
    uv_signal_stop(&interrupt_signal_);
    uv_signal_stop(&terminate_signal_);
    // The outcome says what has happened, so the connections that end with the session need no lines of their own.
    session.on_log([](std::string_view) {});
    if (!outcome_) throw Error(std::errc::io_error, "the command has stopped before it was done");
    if (*outcome_) throw Error(*outcome_);
    return exit_status_;
}

std::vector<Flag> with_connection_flags(CommandOptions& options, std::vector<Flag> flags) {
    flags.push_back({"transport", "NAME", "automatic (the default), verbs or software",
                     [&](const std::string& text) { options.transport = parse_transport(text); }});
    flags.push_back({"timeout", "TIME", "the time for connecting (10s)",
                     [&](const std::string& text) { options.timeout = parse_time(text); }});
    flags.push_back(secret_file_flag(options.session.secret));
    return flags;
}

Transport transport_from_environment() {
    const char* variable = std::getenv("UVRDMA_TRANSPORT");
    const std::string setting = variable ? variable : "";
    if (trim(setting).empty()) return Transport::automatic;
    try {
        return parse_transport(setting);
    } catch (const UsageError&) {
        throw Error(std::errc::invalid_argument,
                    "UVRDMA_TRANSPORT is " + in_quotes(setting) + ": use verbs, software or automatic");
    }
}

std::string describe_path(const Endpoint& endpoint) {
    return describe_path(endpoint.shares_memory(), endpoint.is_encrypted());
}

std::string describe_path(bool shares_memory, bool is_encrypted) {
    if (shares_memory) return " (shared memory)";
    return is_encrypted ? " (encrypted)" : "";
}

void announce_encryption(const Endpoint& endpoint) {
    static bool previous_was_encrypted = false;
    const bool is_encrypted = endpoint.is_encrypted();
    if (is_encrypted == previous_was_encrypted) return;
    previous_was_encrypted = is_encrypted;
    warn("The connection with " + endpoint.peer_address() + (is_encrypted ? " is encrypted." : " is not encrypted."));
}

std::string describe_fallback(const Endpoint& endpoint) {
    const std::string reason = endpoint.fallback_reason();
    if (reason.empty()) return "";
    return "Verbs was not used: " + printable(reason) + ".";
}

void warn_of_fallback(const Endpoint& endpoint) {
    static std::string previous;
    const std::string sentence = describe_fallback(endpoint);
    if (!sentence.empty() && sentence != previous) warn(sentence);
    previous = sentence;
}

void warn(std::string_view message) {
    std::cerr << "uvrdma: " + printable(message) + "\n";
}

Error uv_error(std::int64_t status, const std::string& subject) {
    return {std::errc::io_error, subject + ": " + uv_strerror(static_cast<int>(status))};
}

} // namespace tool
