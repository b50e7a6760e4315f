#pragma once

#include "check_trials.hpp"

namespace tool::checking {

/// Where the trials run.
struct Target {
    std::string title;
    std::string address;
    Options options;
    /// A local target gets a server of its own at `address`, and immediate data and multicast are tried on it too.
    bool is_local = false;
    /// A session with a secret has neither.
    bool has_secret = false;
};

/// Runs every trial against one target, and prints the table.
class TargetCheck {
public:
    TargetCheck(Session& session, Target target, std::chrono::milliseconds time_allowed);
    TargetCheck(const TargetCheck&) = delete;
    TargetCheck& operator=(const TargetCheck&) = delete;
    ~TargetCheck();

    /// Returns true if every trial has passed.
    coro::Task<bool> run_trials();

private:
    coro::Task<> connect();
    coro::Task<> hang_up();
    coro::Task<> connect_again();
    coro::Task<> print_adapters();
    coro::Task<> print_table();
    coro::Task<> print_trial_row(const Trial& trial);
    coro::Task<std::string> run_trial(const Trial& trial, Load load);
    coro::Task<std::string> run_wrong_addresses();
    coro::Task<> print_immediates_row();
    coro::Task<> print_multicast_row();
    void note_failure(const std::string& subject, const Error& error);
    Load make_load(std::size_t size);
    std::chrono::milliseconds time_left() const;
    void start_watchdog();

    Session& session_;
    Target target_;
    std::uint64_t deadline_ms_;
    uv_timer_t* watchdog_;
    bool has_timed_out_ = false;
    Listener listener_;
    std::optional<coro::Endpoint> server_;
    Group group_;
    std::vector<std::string> failures_;
    std::uint32_t last_seed_ = 0;
};

} // namespace tool::checking
