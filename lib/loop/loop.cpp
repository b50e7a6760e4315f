#include "loop/loop.hpp"

#include "base/errors.hpp"
#include "loop/handles.hpp"
#include "loop/log.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

// Both bound how long the user's other handles wait.
constexpr int task_rounds = 4;
constexpr std::uint64_t spin_slice_ns = 250'000;

constexpr std::size_t passes_per_clock_reading = 32;

// A source with no traffic for this long is polled less often than livelier ones, and gives way to a new one.
constexpr std::uint64_t quiet_after_ns = 1'000'000;
constexpr std::size_t passes_per_quiet_source = 8;

} // namespace

Pollable::Pollable(Loop& loop) : poller_(loop) {
    if (loop.hot_.capacity() == loop.sources_) loop.hot_.reserve(2 * loop.sources_ + 1);
    ++loop.sources_;
}

Pollable::~Pollable() {
    poller_.forget(*this);
    --poller_.sources_;
}

Loop::Hold::Hold(Loop& loop) : loop_(loop.shared_from_this()) {
    ++loop_->holds_;
}

Loop::Hold::~Hold() {
    if (--loop_->holds_ == 0) loop_->announce_retirement();
}

Loop::Loop(uv_loop_t* loop, std::chrono::microseconds busy_poll)
    : uv_(loop),
      busy_poll_ns_(std::min<std::uint64_t>(static_cast<std::uint64_t>(busy_poll.count()), UINT64_MAX / 1000) * 1000),
      log_(std::make_unique<Log>(*this)) {}

Loop::~Loop() = default;

std::chrono::milliseconds Loop::now() const {
    uv_update_time(uv_);
    return std::chrono::milliseconds(uv_now(uv_));
}

void Loop::log(const Error& error) noexcept {
    log_->add(error);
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

[[gnu::always_inline]] inline void Loop::run_tasks() {
    const Task* last = last_task_;
    for (int rounds = 0; first_task_ && --tasks_left_ >= 0;) {
        Task* task = std::exchange(first_task_, first_task_->next_);
        {
            task->is_scheduled_ = false;
            std::shared_ptr<void> owner = std::move(task->owner_);
            task->run();
            if (task->keeps_owner_) task->owner_.swap(owner);
        }
        if (task != last) continue;
        if (++rounds == task_rounds) return;
        last = last_task_;
    }
}

void Loop::enter() {
    dispatching_ = true;
    if (thread_ == std::thread::id()) thread_ = std::this_thread::get_id();
}

void Loop::leave() {
    run_tasks();
    dispatching_ = false;
    if (stopped_) return;
    if (first_task_ || !hot_.empty()) return keep_awake();
    if (std::exchange(awake_, false)) idle_->stop();
    if (retired_) idle_.reset();
}

void Loop::prepare() {
    if (!idle_ && !stopped_) idle_ = std::make_unique<Idle>(*this, [this] { spin(); });
}

void Loop::keep_awake() noexcept {
    if (awake_ || stopped_) return;
    // Only a session with no member can lack the handle. Its tasks then wait for the next call.
    if (failure_of([this] { prepare(); })) return;
    idle_->start();
    awake_ = true;
}

void Loop::heat_up(Pollable& source) {
    source.hot_ = true;
    source.index_ = hot_.size();
    hot_.push_back(&source);
    if (!dispatching_) keep_awake();
}

void Loop::forget(Pollable& source) {
    if (!std::exchange(source.hot_, false)) return;
    Pollable* last = hot_.back();
    last->index_ = source.index_;
    hot_[source.index_] = last;
    hot_.pop_back();
}

[[gnu::always_inline]] inline bool Loop::poll_hot_sources(std::size_t first) {
    bool worked = false;
    // Backwards, so that a task that removes a source makes no other miss its turn.
    for (std::size_t index = hot_.size(); index-- > first;) {
        hot_[index]->poll();
        if (!first_task_) continue;
        worked = true;
        // A reply need not wait for the other sources. Among many, an endless task must not run after each.
        if (index >= first + max_spinning) continue;
        run_tasks();
        index = std::min(index, hot_.size());
    }
    return worked;
}

void Loop::spin() {
    tasks_left_ = tasks_per_turn;
    if (hot_.empty()) return;
    const bool spinning = busy_poll_ns_ != 0;
    std::uint64_t now_ns = spinning ? uv_hrtime() : 0;
    const std::uint64_t end_ns = now_ns + std::min(spin_slice_ns, busy_poll_ns_);
    for (Pollable* source : hot_) {
        if (std::exchange(source->active_, false)) source->last_active_ns_ = now_ns;
    }
    const auto lively = std::partition(hot_.begin(), hot_.end(), [now_ns](const Pollable* source) {
        return now_ns - source->last_active_ns_ >= quiet_after_ns;
    });
    for (std::size_t index = 0; index < hot_.size(); ++index) hot_[index]->index_ = index;
    const auto quiet = lively == hot_.end() ? 0 : static_cast<std::size_t>(lively - hot_.begin());
    std::size_t passes = 0;
    std::size_t next_full_pass = 0;
    do {
        tasks_left_ = tasks_per_turn; // the clock bounds the passes
        const bool is_full = passes++ == next_full_pass;
        if (is_full) next_full_pass += quiet * passes_per_quiet_source;
        const bool worked = poll_hot_sources(is_full ? 0 : quiet);
        if (spinning && (worked || passes % passes_per_clock_reading == 0)) now_ns = uv_hrtime();
    } while (now_ns < end_ns && !hot_.empty());
    cool_idle_sources(now_ns);
}

void Loop::cool_idle_sources(std::uint64_t now_ns) {
    for (std::size_t index = hot_.size(); index-- > 0;) {
        Pollable& source = *hot_[index];
        const std::uint64_t idle_ns = now_ns - source.last_active_ns_;
        const bool gives_way = hot_.size() >= max_spinning && idle_ns >= quiet_after_ns;
        if (source.active_ || (idle_ns < busy_poll_ns_ && !gives_way)) continue;
        forget(source);
        source.cool_down();
    }
}

void Loop::retire(std::list<Callback<void()>>& callbacks) {
    retired_ = true;
    on_retired_.splice(on_retired_.end(), callbacks);
}

void Loop::announce_retirement() {
    for (auto& done : std::exchange(on_retired_, {})) {
        if (stopped_) return;
        if (const Error error = failure_of(done)) log(error);
    }
}

void Loop::stop() {
    stopped_ = true;
    idle_.reset();
    std::exchange(on_retired_, {});
    while (first_task_) {
        const std::shared_ptr<void> owner = std::move(std::exchange(first_task_, first_task_->next_)->owner_);
    }
}

} // namespace uvrdma::detail
