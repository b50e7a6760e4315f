#include "loop/loop.hpp"

#include "base/errors.hpp"
#include "loop/handles.hpp"
#include "loop/log.hpp"
#include "loop/reviews.hpp"

#ifndef _WIN32
#include <unistd.h>
#endif

#include <algorithm>

namespace uvrdma::detail {
namespace {

// Both bound how long the user's other handles wait.
constexpr int max_task_rounds = 4;
constexpr std::uint64_t spin_slice_ns = 250'000;

// A source with no traffic for this long is polled less often than livelier ones, and gives way to a new one.
constexpr std::uint64_t quiet_after_ns = 1'000'000;
constexpr std::size_t passes_per_quiet_source = 8;

/// A time that is too long for the result is cut.
std::uint64_t to_nanoseconds(std::chrono::microseconds time) {
    return std::min<std::uint64_t>(static_cast<std::uint64_t>(time.count()), UINT64_MAX / 1000) * 1000;
}

/// The time during a slice of polling. Reading the clock takes as long as a tenth of a round trip through shared
/// memory, so it is read less often while passes are very quick.
class SliceClock {
public:
    explicit SliceClock(std::uint64_t now_ns) : now_ns_(now_ns) {}

    std::uint64_t now_ns() const { return now_ns_; }

    void note_pass(bool worked) {
        passes_left_ -= worked ? passes_per_reading : 1;
        if (passes_left_ > 0) return;
        const std::uint64_t before_ns = std::exchange(now_ns_, uv_hrtime());
        passes_left_ = now_ns_ - before_ns < quick_ns ? quick_passes_per_reading : passes_per_reading;
    }

private:
    // A pass that ran tasks or moved much data counts as this many.
    static constexpr int passes_per_reading = 32;
    static constexpr int quick_passes_per_reading = 4 * passes_per_reading;
    static constexpr std::uint64_t quick_ns = 2'000;

    std::uint64_t now_ns_;
    int passes_left_ = passes_per_reading;
};

} // namespace

Error closed_by_host_error() {
    return {Errc::closed, "the session has ended, because the loop's owner has closed its libuv handles"};
}

Pollable::Pollable(Loop& loop) : polling_loop_(loop) {
    if (loop.polled_.capacity() == loop.source_count_) loop.polled_.reserve(2 * loop.source_count_ + 1);
    ++loop.source_count_;
}

Pollable::~Pollable() {
    polling_loop_.stop_polling(*this);
    --polling_loop_.source_count_;
}

Loop::Hold::Hold(Loop& loop, uv_handle_t* handle)
    : loop_(loop.shared_from_this()), place_(loop.holds_.insert(loop.holds_.end(), handle)) {}

Loop::Hold::~Hold() {
    loop_->holds_.erase(place_);
    if (loop_->holds_.empty()) loop_->announce_retirement();
}

Loop::Loop(uv_loop_t* loop, std::chrono::microseconds busy_poll)
    : uv_(loop), busy_poll_ns_(to_nanoseconds(busy_poll)), log_(std::make_unique<Log>(*this)),
      reviews_(std::make_unique<Reviews>(*this)), poll_set_(loop), before_fork_([this] { prepare_for_fork(); }) {}

Loop::~Loop() = default;

bool Loop::is_closed_by_host() const {
    return anchor_ ? !anchor_->is_open() : was_closed_by_host_;
}

std::chrono::milliseconds Loop::now() const {
    if (is_closed_by_host()) return {};
    uv_update_time(uv_);
    return std::chrono::milliseconds(uv_now(uv_));
}

void Loop::log(const Error& error, Urgency urgency) noexcept {
    log_->add(error, urgency);
}

bool Loop::wants_info() const {
    return log_->wants_info();
}

void Loop::log_lack_of_memory() noexcept {
    log(no_memory());
}

void Loop::set_log_writer(Callback<void(std::string_view)> write_line) {
    log_->set_writer(std::move(write_line));
}

std::shared_ptr<Task> Loop::make_task(Callback<void()> call) {
    struct Call final : Task {
        Call(Loop& its_loop, Callback<void()> its_call) : loop(its_loop), call(std::move(its_call)) {}
        void run() noexcept override {
            if (const Error error = failure_of(call)) loop.log(error);
        }
        Loop& loop;
        Callback<void()> call;
    };
    return std::make_shared<Call>(*this, std::move(call));
}

// A round runs the tasks that were queued when it began. Those that they schedule make the next round.
[[gnu::always_inline]] inline void Loop::run_tasks() {
    const Task* last_of_round = last_task_;
    int rounds = 0;
    while (first_task_) {
        --tasks_left_;
        if (tasks_left_ < 0) return;
        Task* task = first_task_;
        first_task_ = task->next_;
        {
            // The task may be freed at the end of this block.
            task->is_scheduled_ = false;
            std::shared_ptr<void> owner = std::move(task->owner_);
            task->run();
            if (task->keeps_owner_) task->owner_.swap(owner);
        }
        if (is_inherited()) [[unlikely]] {
            return; // the user's callback has forked
        }
        if (task != last_of_round) continue;
        ++rounds;
        if (rounds == max_task_rounds) return;
        last_of_round = last_task_;
    }
}

void Loop::run_tasks_without_loop() noexcept {
    const auto self = shared_from_this(); // a task may destroy the session
    forks_.reset();                       // nothing is left that another process could share
    is_dispatching_ = true;
    while (first_task_) {
        tasks_left_ = tasks_per_turn;
        run_tasks();
    }
    is_dispatching_ = false;
    announce_retirement();
}

bool Loop::may_take_over() const {
    return has_retired_ || (!is_stopped_ && !is_closed_by_host() && poll_set_.is_made_by_this_process());
}

/// A daemon may fork between its `uv_loop_fork` and the first turn of its loop.
void Loop::prepare_for_fork() {
    // The other threads' loops may have gone with their stacks, and the user may free that of an ended session.
    if (is_inherited() && is_on_thread() && !is_stopped_ && !has_left_loop()) poll_set_.mark_if_new();
}

void Loop::require_usable() const {
    if (is_usable()) return;
    throw Error(std::errc::operation_not_permitted,
                "the session belongs to the process that this one was forked from: make a session on a new loop, or "
                "in a daemon call uv_loop_fork first");
}

/// The loop is running for the first time since a fork. Returns whether the session is this process's.
[[gnu::cold]] bool Loop::follow_fork() noexcept {
    if (const Error misuse = failure_of([this] { require_usable(); })) {
        if (!is_stopped_) log(misuse);
        leave_to_parent();
        return false;
    }
    if (is_inherited()) poll_set_.mark_if_new();
    forks_.reset();
    return true;
}

void Loop::leave_to_parent() noexcept {
    is_stopped_ = true;
    if (has_left_loop() || holds_.empty() || !poll_set_.part_from_parent()) return;
    for (uv_handle_t* handle : holds_) {
        if (!handle || uv_is_closing(handle) != 0) continue;
        uv_os_fd_t watched{};
        [[maybe_unused]] const bool is_watcher = handle->type == UV_POLL && uv_fileno(handle, &watched) == 0;
        uv_close(handle, nullptr);
#ifndef _WIN32
        if (is_watcher) ::close(watched);
#endif
    }
}

bool Loop::begin_dispatch() {
    if (!has_run_since_fork() && !follow_fork()) return false;
    is_dispatching_ = true;
    if (thread_ == std::thread::id()) thread_ = std::this_thread::get_id();
    return true;
}

void Loop::end_dispatch() {
    if (!is_inherited()) run_tasks();
    is_dispatching_ = false;
    if (is_stopped_) return;
    if (first_task_ || !polled_.empty() || job_pacer_.has_waiting()) {
        keep_awake();
        return;
    }
    if (is_awake_) {
        is_awake_ = false;
        idle_->stop();
    }
    update_anchor();
    if (is_retiring_) close_own_handles();
}

void Loop::prepare_scheduling() {
    if (idle_ || is_stopped_ || has_left_loop()) return;
    if (!anchor_) anchor_ = std::make_unique<Anchor>(*this);
    idle_ = std::make_unique<Idle>(*this, [this] {
        poll_for_a_slice();
        if (job_pacer_.has_waiting()) run_waiting_jobs();
    });
}

void Loop::close_own_handles() {
    was_closed_by_host_ = is_closed_by_host();
    is_anchored_ = false;
    anchor_.reset();
    idle_.reset();
}

void Loop::keep_awake() noexcept {
    if (is_stopped_) return;
    if (has_retired_) {
        run_tasks_without_loop();
        return;
    }
    if (!is_awake_) {
        // Only a session with no member can lack the handle. Its tasks then wait for the next call.
        if (!idle_) failure_of([this] { prepare_scheduling(); });
        if (!idle_) return;
        idle_->start();
        is_awake_ = true;
    }
    update_anchor();
}

bool Loop::has_foreground_task() const {
    for (const Task* task = first_task_; task; task = task->next_) {
        if (!task->is_in_background()) return true;
    }
    return false;
}

void Loop::set_anchored(bool is_anchored) {
    if (!anchor_) return;
    is_anchored_ = is_anchored;
    anchor_->set_referenced(is_anchored);
}

void Loop::start_polling(Pollable& source) {
    source.is_polled_ = true;
    source.index_ = polled_.size();
    polled_.push_back(&source);
    if (!is_dispatching_) keep_awake();
}

void Loop::stop_polling(Pollable& source) {
    if (!source.is_polled_) return;
    source.is_polled_ = false;
    Pollable* last = polled_.back();
    last->index_ = source.index_;
    polled_[source.index_] = last;
    polled_.pop_back();
}

/// Polls the sources from index `first` on. Returns whether any task was waiting meanwhile.
[[gnu::always_inline]] inline bool Loop::poll_sources(std::size_t first) {
    bool worked = false;
    // It goes backwards, so that a task that removes a source makes no other source miss its turn.
    std::size_t index = polled_.size();
    while (index > first) {
        --index;
        polled_[index]->poll();
        if (!first_task_) continue;
        worked = true;
        // Tasks run at once, so that a reply need not wait for the other sources. Among many sources, only the last
        // ones of a pass do that, or a task that always schedules itself again would run after each of them.
        if (index >= first + max_busy_polled) continue;
        run_tasks();
        if (is_inherited()) break;
        index = std::min(index, polled_.size());
    }
    return worked;
}

/// Returns how many sources are quiet. If all are, it returns 0, since none needs to be polled less than another.
[[gnu::always_inline]] inline std::size_t Loop::move_quiet_sources_to_front(std::uint64_t now_ns) {
    for (Pollable* source : polled_) {
        if (!source->had_traffic_) continue;
        source->had_traffic_ = false;
        source->last_active_ns_ = now_ns;
    }
    const auto is_quiet = [now_ns](const Pollable* source) {
        return now_ns - source->last_active_ns_ >= quiet_after_ns;
    };
    const auto first_lively = std::partition(polled_.begin(), polled_.end(), is_quiet);
    for (std::size_t index = 0; index < polled_.size(); ++index) polled_[index]->index_ = index;
    if (first_lively == polled_.end()) return 0;
    return static_cast<std::size_t>(first_lively - polled_.begin());
}

/// Runs once in each turn of libuv's loop. Without busy polling, it makes a single pass over the sources.
void Loop::poll_for_a_slice() {
    tasks_left_ = tasks_per_turn;
    if (polled_.empty()) return;
    SliceClock clock(is_busy_polling() ? uv_hrtime() : 0);
    const std::uint64_t slice_ns = job_pacer_.has_waiting() ? 0 : std::min(spin_slice_ns, busy_poll_ns_);
    const std::uint64_t end_ns = clock.now_ns() + slice_ns;
    const std::size_t quiet_count = move_quiet_sources_to_front(clock.now_ns());
    std::size_t passes = 0;
    std::size_t next_full_pass = 0;
    do {
        tasks_left_ = tasks_per_turn; // the clock bounds the passes
        const bool is_full_pass = passes == next_full_pass;
        ++passes;
        if (is_full_pass) next_full_pass += quiet_count * passes_per_quiet_source;
        const bool worked = poll_sources(is_full_pass ? 0 : quiet_count);
        if (worked && is_inherited()) return;
        if (worked && job_pacer_.has_waiting()) break;
        if (is_busy_polling()) clock.note_pass(worked || std::exchange(had_long_poll_, false));
    } while (clock.now_ns() < end_ns && !polled_.empty());
    stop_polling_idle_sources(clock.now_ns());
}

void Loop::run_waiting_jobs() {
    if (is_inherited() || !job_pacer_.try_begin_round(uv_hrtime())) return;
    do {
        if (const std::shared_ptr<Task> task = job_pacer_.take_next()) {
            task->read_input();
            schedule(*task, task);
        }
        run_tasks();
    } while (job_pacer_.end_turn(uv_hrtime()) && tasks_left_ > 0 && !is_inherited());
}

void Loop::stop_polling_idle_sources(std::uint64_t now_ns) {
    std::size_t index = polled_.size();
    while (index > 0) {
        --index;
        Pollable& source = *polled_[index];
        if (source.had_traffic_) continue;
        const std::uint64_t idle_ns = now_ns - source.last_active_ns_;
        const bool gives_way = polled_.size() >= max_busy_polled && idle_ns >= quiet_after_ns;
        if (idle_ns < busy_poll_ns_ && !gives_way) continue;
        stop_polling(source);
        source.on_polling_stopped();
    }
}

void Loop::keep_for(std::chrono::milliseconds time, Callback<void()> owner) {
    if (is_closed_by_host()) return;
    std::list<std::unique_ptr<Timer>> entry(1);
    entry.front() = std::make_unique<Timer>(
        *this, [this, place = entry.begin(), kept = std::move(owner)] { keeping_timers_.erase(place); });
    entry.front()->set_referenced(true);
    entry.front()->start(time);
    keeping_timers_.splice(keeping_timers_.end(), entry);
}

void Loop::retire(std::list<Callback<void()>>& callbacks) {
    is_retiring_ = true;
    job_pacer_.clear();
    on_retired_.splice(on_retired_.end(), callbacks);
}

void Loop::announce_retirement() {
    for (auto& done : std::exchange(on_retired_, {})) {
        if (is_stopped_) return;
        if (const Error error = failure_of(done)) log(error);
    }
    if (is_retiring_ && holds_.empty()) has_retired_ = true;
}

void Loop::stop() {
    is_stopped_ = true;
    close_own_handles();
    std::erase_if(keeping_timers_, [](const auto& timer) { return !timer->is_open(); });
    // The destructors of the user's captures may use this loop, so each owner is unlinked before it is destroyed.
    std::exchange(on_retired_, {}).clear();
    while (first_task_) {
        Task* task = first_task_;
        first_task_ = task->next_;
        const std::shared_ptr<void> dropped = std::move(task->owner_);
        task->on_dropped();
    }
}

} // namespace uvrdma::detail
