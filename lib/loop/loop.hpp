#pragma once

#include "base/errors.hpp"
#include "base/forks.hpp"
#include "loop/job_pacer.hpp"
#include "loop/poll_set_mark.hpp"

#include <uvrdma/callback.hpp>
#include <uvrdma/error.hpp>

#include <uv.h>

#include <chrono>
#include <list>
#include <memory>
#include <new>
#include <thread>
#include <vector>

namespace uvrdma::detail {

class Anchor;
class Idle;
class Log;
class Loop;
class Members;
class Reviews;
class Timer;

/// Whether a line of the log is worth printing for a user who has set no `on_log`.
enum class Urgency : bool { routine, urgent };

Error closed_by_host_error();

/// Work that runs from the loop, with no transport code on the stack. Only tasks call the user, who may
/// therefore destroy anything.
class Task {
public:
    virtual void run() noexcept = 0;
    /// Takes the place of `run` when the session is destroyed first.
    virtual void on_dropped() noexcept {}
    /// Comes before its turn in the `JobPacer`, which other jobs may have put off since the loop last polled.
    virtual void read_input() noexcept {}
    /// Whether `uv_run` may return while this task waits. Otherwise a busy peer could keep it running for ever.
    virtual bool is_in_background() const { return false; }

protected:
    ~Task() = default;

    /// Keeps the owner alive between runs too, which saves a busy task two atomic operations for each run.
    void keep_owner() { keeps_owner_ = true; }
    /// Undoes `keep_owner`, without which the task would never be freed. Something else must own it during the call.
    void release_owner() {
        keeps_owner_ = false;
        if (!is_scheduled_) owner_.reset();
    }

private:
    friend class Loop;
    Task* next_ = nullptr;
    std::shared_ptr<void> owner_;
    bool is_scheduled_ = false;
    bool keeps_owner_ = false;
};

/// A source of events that can be asked directly, without waiting for its descriptor.
class Pollable {
public:
    Pollable(const Pollable&) = delete;
    Pollable& operator=(const Pollable&) = delete;

    /// Handles what is ready, and tells the loop if there was anything.
    virtual void poll() = 0;
    /// The loop has stopped calling `poll`, so the source must make its descriptor signal again.
    virtual void on_polling_stopped() {}

protected:
    /// Takes the memory that the loop needs for it now, so that polling never has to.
    explicit Pollable(Loop& loop);
    ~Pollable();

private:
    friend class Loop;
    Loop& polling_loop_;
    std::size_t index_ = 0; ///< Its place in `Loop::polled_`.
    bool is_polled_ = false;
    bool had_traffic_ = false; ///< Whether it has had traffic since `last_active_ns_` was set.
    std::uint64_t last_active_ns_ = 0;
};

/// One session's view of the user's loop: its tasks, its log, its busy polling and its handles.
class Loop : public std::enable_shared_from_this<Loop> {
public:
    /// Stands for a libuv handle or request, until libuv has let go of it.
    class Hold {
    public:
        /// `handle` is null for a request.
        explicit Hold(Loop& loop, uv_handle_t* handle = nullptr);
        Hold(const Hold&) = delete;
        Hold& operator=(const Hold&) = delete;
        ~Hold();
        Loop& loop() const { return *loop_; }

    private:
        std::shared_ptr<Loop> loop_;
        std::list<uv_handle_t*>::iterator place_;
    };

    /// Throws an Error if `UVRDMA_LOG` is bad.
    Loop(uv_loop_t* loop, std::chrono::microseconds busy_poll);
    ~Loop();

    uv_loop_t* uv() const { return uv_; }
    /// Returns the current time. During a slow callback, that is later than the time that libuv has cached.
    std::chrono::milliseconds now() const;
    bool is_stopped() const { return is_stopped_; }
    /// Whether the loop's owner has closed the session's handles, as luv does at its end. No task runs in a later turn,
    /// and the loop may be gone.
    bool is_closed_by_host() const;
    /// A session may be set up on one thread and run on another, so the thread is the one that runs it first.
    bool is_on_thread() const { return thread_ == std::thread::id() || thread_ == std::this_thread::get_id(); }

    /// What the session owns. They are gone once the loop is stopped.
    Members& members() const { return *members_; }
    Reviews& reviews() const { return *reviews_; }

    // A session belongs to the process that runs it. A child takes it over by running the loop after `uv_loop_fork`.
    /// Whether it is another process's. Nothing may then be sent, read or ended. Any thread may ask.
    bool is_inherited() const { return forks_.has_forked(); }
    bool has_run_since_fork() const { return !forks_.has_seen_fork(); }
    /// Whether it is this process's, or will be once the loop runs.
    bool is_usable() const { return !is_inherited() || may_take_over(); }
    /// Throws an Error unless it is usable.
    void require_usable() const;
    /// Runs `end` now. In a child it waits until the session is taken over, which may be never.
    template <class End> void end_when_owned(End end) {
        if (is_inherited()) [[unlikely]] {
            const std::shared_ptr<Task> task = make_task(std::move(end));
            schedule(*task, std::shared_ptr<void>(task));
        } else {
            end();
        }
    }
    /// For a child that will not take the session over. It closes the handles and their descriptors with no effect on
    /// the parent, and stops. What owns them must never be destroyed.
    void leave_to_parent() noexcept;

    bool is_dispatching() const { return is_dispatching_; }
    bool has_tasks() const { return first_task_ != nullptr; }

    void log(const Error& error, Urgency urgency = Urgency::urgent) noexcept;
    /// Logs the line that `make` gives, if `UVRDMA_LOG` asks for information.
    template <class Make> void log_info(const Make& make) noexcept {
        if (wants_info()) log(or_no_memory([&] { return Error(std::error_code(), make()); }));
    }
    void set_log_writer(Callback<void(std::string_view)> write_line);

    /// Takes the memory that scheduling needs, so that it cannot fail later.
    void prepare_scheduling();
    /// Runs `task` before the loop next sleeps, and keeps `owner` alive until then. Once the session has finished
    /// closing, the loop may be gone, and the task runs at once.
    void schedule(Task& task, std::shared_ptr<void>&& owner) {
        if (is_stopped_ || task.is_scheduled_) return;
        task.owner_ = std::move(owner);
        enqueue(task);
    }

    /// Does the same for a task that is its own owner.
    template <class Owner> void schedule(Owner& owner) {
        Task& task = owner;
        if (task.is_scheduled_) return;
        if (task.owner_) {
            enqueue(task);
        } else {
            schedule(task, owner.shared_from_this());
        }
    }

    /// Only a running task may use it. The loop stays awake while tasks wait there.
    JobPacer& job_pacer() { return job_pacer_; }

    /// Makes a task of `call`, to be scheduled later. An Error that it throws goes to the log.
    std::shared_ptr<Task> make_task(Callback<void()> call);
    /// Notes that the running task has done as much work as `tasks` ordinary ones.
    void note_effort(int tasks) { tasks_left_ -= tasks; }

    /// Every libuv callback goes through here, so that the tasks it causes run right behind it.
    template <class Handler> void dispatch(Handler&& handler) noexcept {
        if (!begin_dispatch()) return;
        try {
            handler();
        } catch (const std::bad_alloc&) {
            log_lack_of_memory(); // a descriptor that is still ready brings the handler back
        }
        end_dispatch();
    }

    bool is_busy_polling() const { return busy_poll_ns_ != 0; }
    /// Notes that `source` had traffic. With busy polling, the loop then polls it for a while.
    void note_activity(Pollable& source) {
        source.had_traffic_ = true;
        if (!source.is_polled_ && is_busy_polling() && polled_.size() < max_busy_polled) start_polling(source);
    }
    /// Notes that a source has moved much data, which takes time although it may cause no task.
    void note_long_poll() { had_long_poll_ = true; }
    /// Polls `source` again before the loop sleeps.
    void poll_again(Pollable& source) {
        source.had_traffic_ = true;
        if (!source.is_polled_) start_polling(source);
    }
    /// Stops polling `source`, and does not call its `on_polling_stopped`.
    void stop_polling(Pollable& source);

    /// Keeps the captures of `owner` for `time`, and the loop running, even if the session is destroyed meanwhile.
    void keep_for(std::chrono::milliseconds time, Callback<void()> owner);
    /// Takes the callbacks, and calls them once no handle or request is left. Must be called from a task.
    void retire(std::list<Callback<void()>>& callbacks);
    /// Drops all tasks, now and later.
    void stop();

private:
    friend class Members;
    friend class Pollable;

    // More tasks than this wait for the loop's next turn, so that the user's timers and sockets keep theirs.
    static constexpr int tasks_per_turn = 256;
    // Busy polling costs a call for each source. Sources beyond this number go through libuv's own poll.
    static constexpr std::size_t max_busy_polled = 32;

    void enqueue(Task& task) {
        task.is_scheduled_ = true;
        task.next_ = nullptr;
        if (first_task_) {
            last_task_->next_ = &task;
        } else {
            first_task_ = &task;
        }
        last_task_ = &task;
        if (!is_dispatching_) keep_awake();
    }

    bool wants_info() const;
    bool may_take_over() const;
    void prepare_for_fork();
    bool follow_fork() noexcept;
    bool begin_dispatch();
    void end_dispatch();
    void run_tasks();
    void run_tasks_without_loop() noexcept;
    void start_polling(Pollable& source);
    void keep_awake() noexcept;
    bool has_foreground_task() const;
    void update_anchor() {
        const bool is_needed = holding_members_ != 0 || has_foreground_task();
        if (is_needed != is_anchored_) set_anchored(is_needed);
    }
    void set_anchored(bool is_anchored);
    bool has_left_loop() const { return has_retired_ || is_closed_by_host(); }
    void close_own_handles();
    void log_lack_of_memory() noexcept;
    bool poll_sources(std::size_t first);
    void poll_for_a_slice();
    void run_waiting_jobs();
    std::size_t move_quiet_sources_to_front(std::uint64_t now_ns);
    void stop_polling_idle_sources(std::uint64_t now_ns);
    void announce_retirement();

    uv_loop_t* uv_;
    Members* members_ = nullptr;
    std::uint64_t busy_poll_ns_;
    Task* first_task_ = nullptr;
    Task* last_task_ = nullptr;
    std::vector<Pollable*> polled_;
    JobPacer job_pacer_;
    std::unique_ptr<Idle> idle_; ///< While it is started, libuv does not sleep.
    std::unique_ptr<Log> log_;
    std::unique_ptr<Reviews> reviews_;
    ForkDetector forks_;
    PollSetMark poll_set_;
    std::unique_ptr<Anchor> anchor_;
    std::list<std::unique_ptr<Timer>> keeping_timers_;
    std::list<Callback<void()>> on_retired_;
    std::thread::id thread_;
    std::list<uv_handle_t*> holds_;
    std::size_t source_count_ = 0;
    std::size_t holding_members_ = 0; ///< Those that keep `uv_run` from returning.
    int tasks_left_ = tasks_per_turn;
    bool is_dispatching_ = false;
    bool had_long_poll_ = false; ///< In the current pass over the sources.
    bool is_awake_ = false;
    bool is_anchored_ = false;
    bool was_closed_by_host_ = false; ///< It answers for the anchor once that is gone.
    bool is_retiring_ = false;
    bool has_retired_ = false; ///< The session has finished closing, so the user may have freed the loop.
    bool is_stopped_ = false;
    BeforeFork before_fork_; ///< It comes last, because another thread may fork while the rest is made or destroyed.
};

} // namespace uvrdma::detail
