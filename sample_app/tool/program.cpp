#include "program.hpp"

#include "quantities.hpp"

#include <csignal>
#include <iostream>

namespace tool {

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
    others.push_back(
        {"transport", "NAME", "automatic (the default), verbs or software", [&](const std::string& text) {
             options.transport = static_cast<Transport>(parse_choice(text, {"automatic", "verbs", "software"}));
         }});
    others.push_back({"timeout", "TIME", "the time for connecting (10s)",
                      [&](const std::string& text) { options.timeout = parse_time(text); }});
    return others;
}

void warn(std::string_view message) {
    std::cerr << "uvrdma: " + std::string(message) + "\n";
}

Error uv_error(std::int64_t status, const std::string& subject) {
    return {std::errc::io_error, subject + ": " + uv_strerror(static_cast<int>(status))};
}

} // namespace tool
