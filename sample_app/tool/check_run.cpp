#include "check_run.hpp"

#include "base/errors.hpp"
#include "devices.hpp"
#include "look_up.hpp"
#include "quantities.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>

namespace tool::checking {
namespace {

// Each takes another way through the library: inline, one frame, several frames, offered whole, offered in pieces.
constexpr std::array<std::size_t, 6> sizes{1, 64, 1024, 10 << 10, 256 << 10, 1536 << 10};
// Small pieces go many at once, to fill the adapter's queues.
constexpr std::size_t burst_size = 256 << 10;
constexpr std::size_t largest_datagram = 1024;
constexpr std::chrono::milliseconds time_per_step = 10s;

/// Two checks at once on one network must not hear each other.
std::string own_multicast_group() {
    const std::uint64_t number = uv_hrtime() / 1000;
    return "239.254." + std::to_string(number / 256 % 256) + "." + std::to_string(number % 256) + ":7471";
}

void print_row_name(const std::string& name) {
    std::cout << "  " << std::left << std::setw(18) << name;
}

void print_cell(const std::string& text) {
    std::cout << std::right << std::setw(9) << text << std::flush;
}

void print_end(const char* side, const std::string& description) {
    constexpr std::size_t longest_description = 1000;
    for (const std::string& line : split(description.substr(0, longest_description), "\n")) {
        if (!line.empty()) std::cout << "  " << side << detail::printable(line) << std::endl;
    }
}

} // namespace

Run::Run(Session& session, Target target, std::chrono::milliseconds time_allowed)
    : session_(session), target_(std::move(target)),
      deadline_ms_(uv_now(Program::loop()) + static_cast<std::uint64_t>(time_allowed.count())),
      watchdog_(new uv_timer_t) {
    uv_timer_init(Program::loop(), watchdog_);
    watchdog_->data = this;
    target_.options.private_data = greeting;
}

Run::~Run() {
    uv_close(reinterpret_cast<uv_handle_t*>(watchdog_),
             [](uv_handle_t* handle) { delete reinterpret_cast<uv_timer_t*>(handle); });
    listener_.close();
    if (server_) server_->close();
}

std::chrono::milliseconds Run::time_left() const {
    return std::chrono::milliseconds(deadline_ms_ - std::min(deadline_ms_, uv_now(Program::loop())));
}

/// Ending the connection and the group resumes whatever waits for them.
void Run::start_watchdog() {
    const auto bark = [](uv_timer_t* timer) {
        auto& run = *static_cast<Run*>(timer->data);
        run.has_timed_out_ = true;
        if (run.server_) run.server_->abort();
        run.group_.leave();
    };
    has_timed_out_ = false;
    uv_timer_start(watchdog_, bark, static_cast<std::uint64_t>(std::min(time_per_step, time_left()).count()), 0);
}

Load Run::load_of(std::size_t size) {
    return {size, std::clamp<std::size_t>(burst_size / size, 1, max_count), ++last_seed_};
}

std::string Run::note_failure(const std::string& subject, const Error& error) {
    failures_.push_back(subject + ": " + (has_timed_out_ ? "no answer in time" : error.message()));
    has_timed_out_ = false;
    return "FAIL";
}

coro::Task<> Run::connect() {
    uv_timer_stop(watchdog_);
    Options options = target_.options;
    options.timeout = std::clamp<std::chrono::milliseconds>(time_left(), 1ms, options.timeout);
    const std::string address = target_.is_local ? listener_.address() : target_.address;
    server_.emplace(co_await coro::connect(session_, address, options));
}

coro::Task<> Run::print_ends() {
    if (const std::string reason = server_->fallback_reason(); !reason.empty()) {
        std::cout << "  not on verbs, because: " << reason << '\n';
    }
    print_end(target_.is_local ? "" : "this side's ", describe_adapter(*server_));
    if (target_.is_local) co_return;
    start_watchdog();
    const std::string description = co_await ask_description(*server_);
    print_end("the server's ", description);
}

/// Gives the text of the trial's cell.
coro::Task<std::string> Run::attempt(const Trial& trial, Load load) {
    const std::string subject = std::string(trial.name) + " of " + format_size(static_cast<double>(load.size));
    if (!server_) co_return "not run";
    std::string cell;
    try {
        start_watchdog();
        co_await trial.run(session_, *server_, load);
        co_return "pass";
    } catch (const Error& error) {
        if (!trial.has_sizes && error == std::errc::not_supported) co_return "absent";
        cell = note_failure(subject, error);
    }
    // Replies to the failed trial may still come, so the next one gets a connection of its own.
    server_->abort();
    server_.reset();
    try {
        co_await connect();
    } catch (const Error& error) {
        note_failure("connecting again", error);
    }
    co_return cell;
}

coro::Task<> Run::print_multicast_row() {
    print_row_name("multicast");
    const GroupOptions options{.transport = target_.options.transport,
                               .network_interface = look_up(target_.address).front().host()};
    for (const std::size_t size : sizes) {
        if (size > largest_datagram) break;
        std::string cell = "pass";
        try {
            group_ = session_.join(own_multicast_group(), options);
            start_watchdog();
            co_await hear_own_multicast(group_, load_of(std::min(size, group_.max_size())));
        } catch (const Error& error) {
            const bool is_absent = error == std::errc::no_such_device || error == std::errc::address_not_available;
            cell = is_absent ? "absent" : note_failure("multicast of " + format_size(static_cast<double>(size)), error);
        }
        group_.leave();
        print_cell(cell);
        if (cell != "pass") break;
    }
    std::cout << '\n';
}

coro::Task<bool> Run::execute() {
    std::cout << '\n' << target_.title << '\n';
    try {
        if (target_.is_local) listener_ = serve(session_, target_.address, target_.options);
        co_await connect();
        co_await print_ends();
    } catch (const Error& error) {
        note_failure("connecting", error);
    }
    if (failures_.empty()) {
        print_row_name("operation");
        for (const std::size_t size : sizes) print_cell(format_size(static_cast<double>(size)));
        std::cout << '\n';
        for (const Trial& trial : trials()) {
            print_row_name(trial.name);
            for (const std::size_t size : sizes) {
                const Load load = trial.has_sizes ? load_of(size) : Load{sizeof(std::uint64_t), 1, 0};
                const std::string cell = co_await attempt(trial, load);
                print_cell(cell);
                if (!trial.has_sizes) break;
            }
            std::cout << '\n';
        }
        if (target_.is_local) co_await print_multicast_row();
    }
    for (const std::string& failure : failures_) std::cout << "  FAIL " << failure << '\n';
    const bool has_passed = failures_.empty();
    co_return has_passed;
}

} // namespace tool::checking
