#include "program.hpp"

#include "base/errors.hpp"
#include "quantities.hpp"

#include <csignal>
#include <cstdlib>
#include <iostream>

namespace tool {
namespace {

Transport parse_transport(const std::string& text) {
    return static_cast<Transport>(parse_choice(text, {"automatic", "verbs", "software"}));
}

} // namespace

Program::Program(const SessionOptions& options) : session(loop(), options) {
    for (std::size_t index = 0; index < signals_.size(); ++index) {
        uv_signal_t& handle = signals_.at(index);
        uv_signal_init(loop(), &handle);
        handle.data = this;
        const auto interrupt = [](uv_signal_t* own, int number) {
            auto& program = *static_cast<Program*>(own->data);
            if (!program.is_server_ && !program.outcome_) program.interruption_ = 128 + number;
            program.finish();
        };
        uv_signal_start(&handle, interrupt, index == 0 ? SIGINT : SIGTERM);
        uv_unref(reinterpret_cast<uv_handle_t*>(&handle));
    }
}

void Program::announce(const std::string& address) {
    is_server_ = true;
    tell_address(address);
}

void Program::tell_address(const std::string& address) {
    session.on_log(warn);
    std::cerr << "listening on " + address + "\n";
}

void Program::finish(const Error& error) {
    if (!outcome_) outcome_ = error;
    uv_stop(loop());
}

int Program::run() {
    if (!outcome_) uv_run(loop(), UV_RUN_DEFAULT);
    for (uv_signal_t& handle : signals_) uv_signal_stop(&handle);
    if (outcome_ && *outcome_) throw Error(*outcome_);
    return interruption_;
}

std::vector<Flag> with_connection_flags(Options& options, std::vector<Flag> others) {
    others.push_back({"transport", "NAME", "automatic (the default), verbs or software",
                      [&](const std::string& text) { options.transport = parse_transport(text); }});
    others.push_back({"timeout", "TIME", "the time for connecting (10s)",
                      [&](const std::string& text) { options.timeout = parse_time(text); }});
    return others;
}

Transport transport_from_environment() {
    const char* variable = std::getenv("UVRDMA_TRANSPORT");
    const std::string setting = variable ? variable : "";
    if (setting.find_first_not_of(" \t\r\n") == std::string::npos) return Transport::automatic;
    try {
        return parse_transport(setting);
    } catch (const UsageError&) {
        throw Error(std::errc::invalid_argument,
                    "UVRDMA_TRANSPORT is \"" + detail::printable(setting) + "\": use verbs, software or automatic");
    }
}

void warn(std::string_view message) {
    std::cerr << "uvrdma: " + std::string(message) + "\n";
}

Error uv_error(std::int64_t status, const std::string& subject) {
    return {std::errc::io_error, subject + ": " + uv_strerror(static_cast<int>(status))};
}

} // namespace tool
