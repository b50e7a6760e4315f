#include "driver.hpp"

#include "forks.hpp"
#include "hooks.hpp"

#include <algorithm>
#include <cassert>

namespace uvrdma::python {
namespace {

// These two bound how long asyncio's other work waits for a run.
constexpr int max_rounds = 4;
constexpr std::uint64_t spin_slice_ns = 100'000;
// For so long after it has read all of its input, the library's view of its peers counts as up to date.
constexpr std::uint64_t fresh_for_ns = 1'000'000;

/// It is never destroyed, because a driver may outlast the static objects.
std::unordered_set<Driver*>& all_drivers() {
    static auto* const drivers = new std::unordered_set<Driver*>();
    return *drivers;
}

} // namespace

Error session_aborted() {
    return {std::errc::connection_aborted, "the session was aborted, or its event loop was closed"};
}

Driver::Entry::Entry(Driver& driver) : Entry(driver, {}) {
    driver.require_own_loop();
}

Driver::Entry::Entry(Driver& driver, WithoutLoopCheck /*tag*/) : driver_(driver) {
    if (driver.is_inherited()) {
        throw std::runtime_error("this object belongs to the process that made its session: make a new Session after "
                                 "a fork");
    }
    if (!driver.is_on_thread()) {
        throw std::runtime_error("this object belongs to the thread of its session: reach it through "
                                 "asyncio.run_coroutine_threadsafe");
    }
    driver.prolong_spinning();
}

Driver::Unattended::Unattended(Driver& driver) : driver_(driver) {
    driver.alarm_.silence(); // from now on, a ring comes from another thread, and ends the stay
    stay_.emplace();
}

Driver::Unattended::~Unattended() {
    stay_.reset();
    driver_.plan_next_run();
}

int Driver::Unattended::may_sleep_for(int timeout_ms) const {
    if (driver_.is_spinning()) return 0;
    uv_update_time(&driver_.uv_loop_);
    const int next_timer_ms = uv_backend_timeout(&driver_.uv_loop_);
    return next_timer_ms < 0 ? timeout_ms : std::min(timeout_ms, next_timer_ms);
}

void Driver::Unattended::poll(bool is_activity) const {
    if (is_activity) driver_.prolong_spinning();
    driver_.poll_library();
}

Driver::Driver() : process_(this_process()) {
    if (const int status = uv_loop_init(&uv_loop_)) {
        throw Error(static_cast<std::errc>(-status), std::string("a session cannot start: ") + uv_strerror(status));
    }
}

Driver::~Driver() {
    all_drivers().erase(this);
    destroy();
}

void Driver::destroy_inherited() {
    std::vector<DriverPtr> inherited;
    for (Driver* driver : all_drivers()) inherited.push_back(driver->shared_from_this());
    for (const DriverPtr& driver : inherited) driver->destroy();
}

void Driver::recall_threads(std::chrono::steady_clock::duration patience) {
    UnlockedStay::ban();
    for (Driver* driver : all_drivers()) {
        if (!driver->is_stopped()) driver->alarm_.ring();
    }
    UnlockedStay::wait_until_none(patience);
}

bool Driver::can_be_unattended() const {
    return !is_stopped() && is_on_thread() && finished_.empty() && !UnlockedStay::is_banned();
}

bool Driver::is_inherited() const {
    return process_ != this_process();
}

DriverPtr Driver::start(const py::object& asyncio_loop, SessionOptions options) {
    static const py::handle add_reader = interned("add_reader");
    static const py::handle add_writer = interned("add_writer");
    auto driver = std::make_shared<Driver>();
    all_drivers().insert(driver.get());
    // The library's own polling would keep a message from its task until the end of a slice, so `spin` does the job.
    if (options.busy_poll.count() > 0) {
        const std::chrono::nanoseconds time = std::exchange(options.busy_poll, {});
        driver->busy_poll_ns_ = static_cast<std::uint64_t>(time.count());
    }
    driver->alarm_.open(driver->uv_loop_);
    driver->session_ = std::make_unique<Session>(&driver->uv_loop_, options);
    uv_run(&driver->uv_loop_, UV_RUN_NOWAIT); // only now does the loop's descriptor show the alarm
    driver->asyncio_loop_ = asyncio_loop;
    call_method(asyncio_loop, add_writer, py::int_(driver->alarm_.never_writable_descriptor()), make_owner(driver));
    call_method(asyncio_loop, add_reader, py::int_(driver->descriptor()), make_runner(driver));
    return driver;
}

bool Driver::is_own_loop_running() const {
    return running_loop().is(asyncio_loop_) && is_on_thread() && !is_inherited();
}

void Driver::require_own_loop() const {
    if (is_stopped()) return;
    const py::object loop = running_loop();
    if (!loop.is_none() && !loop.is(asyncio_loop_)) {
        throw std::runtime_error("this object belongs to another event loop: make a session for each loop");
    }
}

Session& Driver::session() {
    if (!session_) throw Error(Errc::closed, "the session is closed");
    return *session_;
}

void Driver::on_log(Callback<void(std::string_view)> write_line) {
    has_log_writer_ = static_cast<bool>(write_line);
    session_->on_log(std::move(write_line));
}

PendingPtr Driver::keep(const PendingPtr& pending) {
    assert(!UnlockedStay::lasts() && "a callback lacks WithGil");
    session();
    undelivered_.insert(pending);
    return pending;
}

PendingPtr Driver::add() {
    return keep(std::make_shared<Pending>());
}

PendingPtr Driver::add_future() {
    static const py::handle create_future = interned("create_future");
    session();
    py::object future = call_method(asyncio_loop_, create_future);
    PendingPtr pending = add();
    pending->future = std::move(future);
    return pending;
}

PendingPtr Driver::add_watched_future() {
    session();
    auto pending = std::make_shared<Pending>();
    auto on_given_up = [weak_driver = weak_from_this(), weak_pending = std::weak_ptr(pending)] {
        const DriverPtr driver = weak_driver.lock();
        const PendingPtr unwanted = weak_pending.lock();
        if (driver && unwanted) driver->give_up(unwanted);
    };
    pending->future = make_watched_future(asyncio_loop_, std::move(on_given_up));
    return keep(pending);
}

PendingPtr Driver::add_callback(py::object callback) {
    PendingPtr pending = add();
    pending->callback = std::move(callback);
    return pending;
}

void Driver::give_up(const PendingPtr& pending) {
    pending->is_given_up = true;
    run_on_thread([pending] {
        if (!pending->is_finished && pending->on_unwanted) std::exchange(pending->on_unwanted, {})();
        if (pending->loan.is_changeable()) std::exchange(pending->loan, {});
    });
}

void Driver::finish(const PendingPtr& pending, const Error& error) {
    assert(!UnlockedStay::lasts() && "a callback lacks WithGil");
    if (pending->is_finished) return;
    finished_.push_back(pending);
    pending->is_finished = true;
    pending->error = error;
    const bool is_own_callback = is_on_thread() && is_polling_;
    if (!is_own_callback && !is_inherited()) alarm_.ring();
}

void Driver::notify(const PendingPtr& subscription, Callback<py::object()> make_argument) {
    if (is_stopped() || !subscription->callback) return;
    const PendingPtr notice = add_callback(subscription->callback);
    notice->make_result = std::move(make_argument);
    finish(notice);
}

void Driver::defer(Callback<void()> action) {
    if (is_stopped()) return;
    const PendingPtr pending = add();
    pending->on_unwanted = std::move(action);
    finish(pending);
}

void Driver::run_on_thread(Callback<void()> action) {
    if (is_stopped() || !is_on_thread()) {
        defer(std::move(action));
        return;
    }
    action();
    plan_next_run();
}

Pending Driver::take(const PendingPtr& pending) {
    Pending contents = std::exchange(*pending, {});
    pending->is_finished = true;
    undelivered_.erase(pending);
    return contents;
}

void Driver::discard(const PendingPtr& pending) {
    take(pending);
}

void Driver::run() {
    if (is_destroyed_) return;
    if (!is_on_thread() && !is_stopped()) {
        abort();
        throw std::runtime_error("a session was aborted, because its event loop has moved to another thread");
    }
    struct PlanAtEnd {
        Driver& driver;
        ~PlanAtEnd() { driver.plan_next_run(); }
    };
    const PlanAtEnd plan{*this};
    if (!plans_to_spin_) prolong_spinning();
    for (int round = 0; round < max_rounds; ++round) {
        poll_library();
        if (!finished_.empty() || !has_work_for_library()) break;
    }
    if (is_spinning() && can_be_unattended()) spin();
    if (!finished_.empty()) prolong_spinning();
    deliver_finished();
    leave_asyncio_if_done();
}

void Driver::poll_library() {
    is_polling_ = true;
    uv_run(&uv_loop_, UV_RUN_NOWAIT);
    is_polling_ = false;
    // A poll that leaves work may have stopped in the middle of the input.
    caught_up_ns_ = has_work_for_library() ? 0 : uv_hrtime();
}

void Driver::catch_up() {
    if (uv_hrtime() - caught_up_ns_ < fresh_for_ns) return;
    if (is_stopped() || !is_on_thread() || is_inherited()) return;
    for (int round = 0; round < max_rounds; ++round) {
        poll_library();
        if (!has_work_for_library()) break;
    }
    caught_up_ns_ = uv_hrtime(); // a busy library always has work, and must not be polled for every question
    plan_next_run();
}

void Driver::spin() {
    const std::uint64_t end_ns = std::min(spin_until_ns_, uv_hrtime() + spin_slice_ns);
    const Unattended unattended(*this);
    while (UnlockedStay::lasts() && uv_hrtime() < end_ns) poll_library();
}

void Driver::prolong_spinning() {
    if (busy_poll_ns_ != 0) spin_until_ns_ = uv_hrtime() + busy_poll_ns_;
}

/// If a delivery throws, the others stay queued for the next run.
void Driver::deliver_finished() {
    bool has_woken_tasks = false;
    for (std::size_t left = finished_.size(); left > 0 && !finished_.empty(); --left) {
        const PendingPtr next = finished_.front();
        const bool wakes_task = next->future || (next->callback && next->make_result);
        const bool is_deferred = !wakes_task && next->on_unwanted;
        if (is_deferred && has_woken_tasks && !is_stopped()) return;
        finished_.pop_front();
        if (wakes_task) has_woken_tasks = true;
        undelivered_.erase(next);
        deliver(*next);
    }
}

void Driver::plan_next_run() noexcept {
    if (is_destroyed_) return;
    plans_to_spin_ = is_spinning();
    if (!finished_.empty() || has_work_for_library() || plans_to_spin_) {
        alarm_.ring();
    } else {
        alarm_.silence();
        alarm_.ring_after(uv_backend_timeout(&uv_loop_));
    }
}

void Driver::end_session() noexcept {
    // The lines about the work that this loses would not reach Python's logger any more.
    if (session_ && is_on_thread() && !is_inherited()) on_log({});
    session_.reset();
}

void Driver::abort() {
    if (is_stopped()) return;
    end_session();
    alarm_.let_loop_end();
    const Error aborted = session_aborted();
    for (const PendingPtr& pending : undelivered_) finish(pending, aborted);
    deliver_finished();
    if (!is_destroyed_) poll_library();
    leave_asyncio_if_done();
}

void Driver::leave_asyncio_if_done() {
    static const py::handle remove_reader = interned("remove_reader");
    static const py::handle remove_writer = interned("remove_writer");
    if (!is_stopped() || is_destroyed_ || !finished_.empty() || uv_loop_alive(&uv_loop_)) return;
    const py::object loop = asyncio_loop_;
    const py::int_ owners_descriptor(alarm_.never_writable_descriptor());
    call_method(loop, remove_reader, py::int_(descriptor()));
    if (!is_destroyed_) call_method(loop, remove_writer, owners_descriptor);
    destroy();
}

void Driver::destroy() noexcept {
    if (std::exchange(is_destroyed_, true)) return;
    if (is_inherited()) {
        leave_to_parent();
        return;
    }
    end_session();
    alarm_.close();
    if (uv_run(&uv_loop_, UV_RUN_NOWAIT) != 0) {
        const ReleasedGil released;
        uv_run(&uv_loop_, UV_RUN_DEFAULT);
    }
    uv_loop_close(&uv_loop_);

    finished_.clear();
    for (const PendingPtr& pending : undelivered_) pending->is_finished = true;
    for (const PendingPtr& pending : std::exchange(undelivered_, {})) take(pending);
    asyncio_loop_ = {};
}

/// libuv's loop is neither run nor closed, because that would take the parent's events. What is awaited stays too, or
/// the collector would run the clean-up of the parent's tasks.
void Driver::leave_to_parent() noexcept {
    // A child that closes its copy of uvloop would otherwise take our descriptor out of the parent's epoll set.
    uv_loop_fork(&uv_loop_);
    for (const PendingPtr& pending : undelivered_) pending->is_finished = true;
    finished_.clear();
    end_session();
}

int Driver::traverse(visitproc visit, void* arg) const {
    Py_VISIT(asyncio_loop_.ptr());
    for (const PendingPtr& pending : undelivered_) {
        Py_VISIT(pending->future.ptr());
        Py_VISIT(pending->callback.ptr());
    }
    return 0;
}

} // namespace uvrdma::python
