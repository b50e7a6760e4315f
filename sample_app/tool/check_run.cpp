#include "check_run.hpp"

#include "addresses.hpp"
#include "devices.hpp"
#include "quantities.hpp"
#include "text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

namespace tool::checking {
namespace {

// Between them, the sizes take every way that the library has to move a message, from a few bytes inside the request
// to a large message that the receiver reads in pieces.
constexpr std::array<std::size_t, 6> sizes{1, 64, 1024, 10 << 10, 256 << 10, 1536 << 10};
// Small pieces go in bursts of up to this many bytes, to fill the adapter's queues.
constexpr std::size_t burst_size = 256 << 10;
constexpr std::size_t max_multicast_size = 1024;
constexpr std::size_t max_immediates_size = 1024;
constexpr std::chrono::milliseconds time_per_step = 10s;
// A key's address is random up to bit 62, which helps only if the adapter compares more than 32 or 48 bits.
constexpr std::array wrong_addresses{
    WrongAddress{Access::read, 32},  WrongAddress{Access::read, 48},  WrongAddress{Access::read, 62},
    WrongAddress{Access::write, 32}, WrongAddress{Access::write, 48}, WrongAddress{Access::write, 62},
};

/// The group depends on the clock, so that two checks on one network are unlikely to hear each other.
std::string choose_multicast_group() {
    const std::uint64_t number = uv_hrtime() / 1000;
    return fmt::format("239.254.{}.{}:7471", number / 256 % 256, number % 256);
}

void print_row_name(const std::string& name) {
    std::cout << fmt::format("  {:18}", name);
}

void print_cell(const std::string& text) {
    std::cout << fmt::format("{:>9}", text) << std::flush;
}

void print_adapter(const char* side, const std::string& description) {
    constexpr std::size_t max_description_size = 1000;
    for (const std::string& line : split(description.substr(0, max_description_size), "\n")) {
        if (!line.empty()) std::cout << "  " << side << printable(line) << std::endl;
    }
}

} // namespace

TargetCheck::TargetCheck(Session& session, Target target, std::chrono::milliseconds time_allowed)
    : session_(session), target_(std::move(target)),
      deadline_ms_(uv_now(Program::loop()) + static_cast<std::uint64_t>(time_allowed.count())),
      watchdog_(new uv_timer_t) {
    uv_timer_init(Program::loop(), watchdog_);
    watchdog_->data = this;
    target_.options.private_data = check_service.protocol;
}

TargetCheck::~TargetCheck() {
    uv_close(reinterpret_cast<uv_handle_t*>(watchdog_),
             [](uv_handle_t* handle) { delete reinterpret_cast<uv_timer_t*>(handle); });
    listener_.close();
    if (server_) server_->close();
}

std::chrono::milliseconds TargetCheck::time_left() const {
    return std::chrono::milliseconds(deadline_ms_ - std::min(deadline_ms_, uv_now(Program::loop())));
}

/// Ending the connection and the group resumes whatever waits for them.
void TargetCheck::start_watchdog() {
    const auto on_timeout = [](uv_timer_t* timer) {
        auto& check = *static_cast<TargetCheck*>(timer->data);
        check.has_timed_out_ = true;
        if (check.server_) check.server_->abort();
        check.group_.leave();
    };
    has_timed_out_ = false;
    const std::chrono::milliseconds time_allowed = std::min(time_per_step, time_left());
    uv_timer_start(watchdog_, on_timeout, static_cast<std::uint64_t>(time_allowed.count()), 0);
}

Load TargetCheck::make_load(std::size_t size) {
    const std::size_t count = std::clamp<std::size_t>(burst_size / size, 1, max_count);
    // Each load has a new seed, so that bytes left from an earlier trial cannot pass.
    ++last_seed_;
    return {size, count, last_seed_};
}

void TargetCheck::note_failure(const std::string& subject, const Error& error) {
    const std::string cause = has_timed_out_ ? "no answer in time" : error.message();
    failures_.push_back(subject + ": " + cause);
    has_timed_out_ = false;
}

coro::Task<> TargetCheck::connect() {
    uv_timer_stop(watchdog_);
    Options options = target_.options;
    options.timeout = std::clamp<std::chrono::milliseconds>(time_left(), 1ms, options.timeout);
    const std::string address = target_.is_local ? listener_.address() : target_.address;
    const coro::Endpoint server = co_await coro::connect(session_, address, options);
    if (const Error error = insist_on(check_service, server)) throw Error(error);
    server_.emplace(server);
}

coro::Task<> TargetCheck::hang_up() {
    server_->abort();
    try {
        co_await server_->closed();
    } catch (const Error&) {
        // The end is expected. Without a waiter, the library would log it as lost work.
    }
    server_.reset();
}

coro::Task<> TargetCheck::connect_again() {
    co_await hang_up();
    try {
        co_await connect();
    } catch (const Error& error) {
        note_failure("connecting again", error);
    }
}

coro::Task<> TargetCheck::print_adapters() {
    const std::string fallback = describe_fallback(*server_);
    if (!fallback.empty()) std::cout << "  The connection uses the software transport. " << fallback << '\n';
    if (server_->is_encrypted()) std::cout << "  The connection is encrypted.\n";
    print_adapter(target_.is_local ? "" : "this side's ", describe_adapter(*server_));
    if (target_.is_local) co_return;
    start_watchdog();
    const std::string description = co_await ask_for_description(*server_);
    print_adapter("the server's ", description);
}

/// Returns the text of the trial's cell in the table.
coro::Task<std::string> TargetCheck::run_trial(const Trial& trial, Load load) {
    const std::string subject = std::string(trial.name) + " of " + format_size(static_cast<double>(load.size));
    if (!server_) co_return "not run";
    try {
        start_watchdog();
        co_await trial.run(session_, *server_, load);
        co_return "pass";
    } catch (const Error& error) {
        if (!trial.has_sizes && error == std::errc::not_supported) co_return "absent";
        note_failure(subject, error);
    }
    // Replies to the failed trial may still come, so the next one gets a connection of its own.
    co_await connect_again();
    co_return "FAIL";
}

/// Returns the text of their cell in the table.
coro::Task<std::string> TargetCheck::run_wrong_addresses() {
    if (!server_) co_return "not run";
    const std::size_t earlier_failures = failures_.size();
    for (const WrongAddress wrong : wrong_addresses) {
        // Each refusal ends a connection.
        co_await connect_again();
        if (!server_) break;
        try {
            start_watchdog();
            const Load load{.size = 64, .count = 1, .seed = ++last_seed_};
            co_await try_wrong_address(*server_, load, wrong);
            // The watchdog ends the connection too, but silence is no refusal.
            if (has_timed_out_) throw Error(std::errc::timed_out, "no answer in time");
        } catch (const Error& error) {
            const char* operation = wrong.access == Access::write ? "write" : "read";
            note_failure(fmt::format("{} with a wrong bit {} in its address", operation, wrong.bit), error);
        }
    }
    if (server_) co_await hang_up();
    const bool has_passed = failures_.size() == earlier_failures;
    co_return has_passed ? "pass" : "FAIL";
}

coro::Task<> TargetCheck::print_immediates_row() {
    print_row_name("immediate data");
    for (const std::size_t size : sizes) {
        if (size > max_immediates_size) break;
        std::string cell = "pass";
        try {
            if (target_.options.transport != Transport::verbs) throw Error(std::errc::not_supported, "no device");
            start_watchdog();
            co_await try_immediates(session_, target_.address, server_, make_load(size));
        } catch (const Error& error) {
            const bool is_absent = error == std::errc::not_supported;
            if (!is_absent) note_failure("immediate data with " + format_size(static_cast<double>(size)), error);
            cell = is_absent ? "absent" : "FAIL";
        }
        server_.reset();
        print_cell(cell);
        if (cell != "pass") break;
    }
    std::cout << '\n';
}

coro::Task<> TargetCheck::print_multicast_row() {
    print_row_name("multicast");
    const GroupOptions options{.transport = target_.options.transport,
                               .network_interface = look_up(target_.address).front().host()};
    for (const std::size_t size : sizes) {
        if (size > max_multicast_size) break;
        std::string cell = "pass";
        try {
            group_ = session_.join(choose_multicast_group(), options);
            start_watchdog();
            co_await try_multicast(group_, make_load(std::min(size, group_.max_size())));
        } catch (const Error& error) {
            const bool is_absent = error == std::errc::no_such_device || error == std::errc::address_not_available;
            if (!is_absent) note_failure("multicast of " + format_size(static_cast<double>(size)), error);
            cell = is_absent ? "absent" : "FAIL";
        }
        group_.leave();
        print_cell(cell);
        if (cell != "pass") break;
    }
    std::cout << '\n';
}

coro::Task<> TargetCheck::print_trial_row(const Trial& trial) {
    print_row_name(trial.name);
    if (trial.has_sizes) {
        for (const std::size_t size : sizes) {
            const std::string cell = co_await run_trial(trial, make_load(size));
            print_cell(cell);
        }
    } else {
        const Load one_number{.size = sizeof(std::uint64_t), .count = 1};
        const std::string cell = co_await run_trial(trial, one_number);
        print_cell(cell);
    }
    std::cout << '\n';
}

coro::Task<> TargetCheck::print_table() {
    print_row_name("operation");
    for (const std::size_t size : sizes) print_cell(format_size(static_cast<double>(size)));
    std::cout << '\n';
    for (const Trial& trial : trials()) co_await print_trial_row(trial);
    print_row_name("wrong address");
    const std::string cell = co_await run_wrong_addresses();
    print_cell(cell);
    std::cout << '\n';
    if (!target_.is_local || target_.has_secret) co_return;
    co_await print_immediates_row();
    co_await print_multicast_row();
}

coro::Task<bool> TargetCheck::run_trials() {
    std::cout << '\n' << printable(target_.title) << '\n';
    try {
        if (target_.is_local) listener_ = serve(session_, target_.address, target_.options);
        co_await connect();
        co_await print_adapters();
    } catch (const Error& error) {
        note_failure("connecting", error);
    }
    if (failures_.empty()) co_await print_table();
    for (const std::string& failure : failures_) std::cout << "  FAIL " << printable(failure) << '\n';
    const bool has_passed = failures_.empty();
    co_return has_passed;
}

} // namespace tool::checking
