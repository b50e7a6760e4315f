#pragma once

#include <uvrdma/callback.hpp>

#include <uv.h>

#include <chrono>
#include <memory>
#include <thread>
#include <vector>

namespace uvrdma::detail {

class Idle;
class Loop;

/// Work that runs from the loop, with no transport code on the stack. Only tasks call the user, who may
/// therefore destroy anything.
class Task {
public:
    virtual void run() noexcept = 0;

protected:
    ~Task() = default;

    /// Keeps the owner between runs too, which saves a busy task two atomic operations for each.
    void keep_owner() { keeps_owner_ = true; }
    /// Ends that, or the task would never be freed. Something else must own it during the call.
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
    /// Handles what is ready, and tells the loop if there was anything.
    virtual void poll() = 0;
    /// The loop stops asking: make the descriptor signal again.
    virtual void cool_down() {}

    bool is_hot() const { return hot_; }

protected:
    ~Pollable() = default;

private:
    friend class Loop;
    bool hot_ = false;
    bool active_ = false;
    std::uint64_t last_active_ns_ = 0;
};

/// One session's view of the user's loop: its tasks, its busy polling and the count of its handles.
class Loop : public std::enable_shared_from_this<Loop> {
public:
    /// Stands for a libuv handle or request, until libuv has let go of it.
    class Hold {
    public:
        explicit Hold(Loop& loop);
        Hold(const Hold&) = delete;
        Hold& operator=(const Hold&) = delete;
        ~Hold();
        Loop& loop() const { return *loop_; }

    private:
        std::shared_ptr<Loop> loop_;
    };

    Loop(uv_loop_t* loop, std::chrono::microseconds busy_poll);
    ~Loop();

    uv_loop_t* uv() const { return uv_; }
    /// The time now, which a slow callback puts ahead of the loop's own.
    std::chrono::milliseconds now() const;
    bool is_stopped() const { return stopped_; }
    /// A session may be set up on one thread and run on another, so the thread is the one that runs it first.
    bool is_on_thread() const { return thread_ == std::thread::id() || thread_ == std::this_thread::get_id(); }

    /// Runs `task` before the loop next sleeps, and keeps `owner` alive until then.
    void schedule(Task& task, std::shared_ptr<void>&& owner) {
        if (stopped_ || task.is_scheduled_) return;
        task.owner_ = std::move(owner);
        enqueue(task);
    }

    template <class Owner> void schedule(Owner& owner) {
        Task& task = owner;
        if (task.is_scheduled_) return;
        task.owner_ ? enqueue(task) : schedule(task, owner.shared_from_this());
    }

    /// Runs `call` as a task of its own.
    void post(Callback<void()> call);

    /// Every libuv callback goes through here, so that the tasks it causes run right behind it.
    template <class Handler> void dispatch(Handler&& handler) noexcept {
        enter();
        handler();
        leave();
    }

    /// `source` had traffic: with busy polling, spin on it for a while.
    void note_activity(Pollable& source) {
        source.active_ = true;
        if (!source.hot_ && busy_poll_ns_ != 0 && hot_.size() < max_spinning) heat_up(source);
    }
    /// Polls `source` again before the loop sleeps.
    void revisit(Pollable& source) {
        source.active_ = true;
        if (!source.hot_) heat_up(source);
    }
    /// Must be called before `source` is destroyed.
    void forget(Pollable& source);

    /// Calls `done` once no handle or request is left. Must be called from a task.
    void retire(Callback<void()> done);
    /// Drops all tasks, now and later.
    void stop();

private:
    // Spinning costs a call for each source. The others still go through the loop's own poll.
    static constexpr std::size_t max_spinning = 32;

    void enqueue(Task& task) {
        task.is_scheduled_ = true;
        task.next_ = nullptr;
        (first_task_ ? last_task_->next_ : first_task_) = &task;
        last_task_ = &task;
        if (!dispatching_) keep_awake();
    }

    void enter();
    void leave();
    void run_tasks();
    void heat_up(Pollable& source);
    void keep_awake();
    bool poll_hot_sources(std::size_t first);
    void spin();
    void cool_idle_sources(std::uint64_t now_ns);
    void announce_retirement();

    uv_loop_t* uv_;
    std::uint64_t busy_poll_ns_;
    Task* first_task_ = nullptr;
    Task* last_task_ = nullptr;
    std::vector<Pollable*> hot_;
    std::unique_ptr<Idle> idle_;
    std::vector<Callback<void()>> on_retired_;
    std::thread::id thread_;
    std::size_t holds_ = 0;
    bool dispatching_ = false;
    bool awake_ = false;
    bool retired_ = false;
    bool stopped_ = false;
};

} // namespace uvrdma::detail
