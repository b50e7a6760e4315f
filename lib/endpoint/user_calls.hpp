#pragma once

#include "base/errors.hpp"
#include "endpoint/outcome.hpp"
#include "endpoint/queue_limits.hpp"

#include <algorithm>

namespace uvrdma::detail {

/// What an endpoint or a group owes its user: the callbacks of operations and of layers, in one order, those of
/// `drain`, and `on_close`. All of the user's code runs under its `guard`.
class UserCalls {
public:
    /// The connection, or the member of a group.
    class Owner {
    public:
        virtual bool is_open() const = 0;
        /// Has the owner run, and `take_turns`.
        virtual void wake() = 0;
        virtual void abort(const Error& why) noexcept = 0;
        /// Closes, although something that the user has handed over will never go out.
        virtual void close_after_loss() noexcept = 0;
        /// `error`, with the owner that it is about.
        virtual Error about(const Error& error) const noexcept = 0;

    protected:
        ~Owner() = default;
    };

    /// Hears that the link is gone, even if messages are still unread. It must not call the user or the owner.
    class EndWatcher {
    public:
        virtual void on_link_gone() noexcept = 0;

    protected:
        ~EndWatcher() = default;
    };

    UserCalls(Owner& owner, Loop& loop, std::size_t max_queued_bytes)
        : owner_(owner), loop_(loop), limits_(max_queued_bytes) {}

    Loop& loop() const { return loop_; }
    void wake() { owner_.wake(); }
    Error about(const Error& error) const noexcept { return owner_.about(error); }
    QueueLimits& limits() { return limits_; }
    const QueueLimits& limits() const { return limits_; }
    Outcome& outcome() { return outcome_; }
    const Outcome& outcome() const { return outcome_; }
    /// A callback that captures its own handle must not outlive the owner's end, or neither would ever be freed.
    bool takes_callbacks() const { return !is_over_ && !loop_.is_stopped(); }

    /// Queues the callback of an operation that has started. The owner must run afterwards.
    void finish(OperationPtr operation);
    /// The same for those that a link has left unfinished, and that fail with `error`.
    void fail_all(OperationQueue unfinished, const Error& error);
    /// Keeps them for `drop_callbacks`, when the session is destroyed.
    void abandon_all(OperationQueue unfinished);
    /// Tells of an operation that never starts, and has its error.
    void refuse(OperationPtr operation) noexcept;
    /// Closes the owner, so that `on_close` gets `error`. If it is too late for that, it logs.
    void fail_without_callback(const Error& error) noexcept;
    /// Calls `notice` from the loop, behind the callbacks that are due, unless it is null.
    void run_soon(NoticePtr notice, const Error& error) noexcept;
    void drain(Completion& done);

    bool has_due() const { return !due_.empty() || is_drain_due(); }

    /// One run's calls to the user. Completions and arrivals take turns, so that neither can starve the other.
    /// `collect` adds the operations that have finished meanwhile, and `deliver` passes on one arrival or returns
    /// false.
    template <class Collect, class Deliver> void take_turns(const Collect& collect, const Deliver& deliver) {
        for (std::size_t calls = 0; calls < calls_per_run;) {
            collect();
            const std::size_t completed = has_due() ? call_due() : 0;
            const std::size_t max_delivered = std::clamp<std::size_t>(completed, 1, calls_per_turn);
            std::size_t delivered = 0;
            while (delivered < max_delivered && deliver()) ++delivered;
            if (completed + delivered == 0) break;
            calls += completed + delivered;
        }
    }

    /// Runs user code that belongs to the owner: an Error that escapes aborts it, as does a lack of memory.
    template <class Call> void guard(Call&& call) noexcept {
        try {
            call();
        } catch (const Error& error) {
            abort_with_escaped(error);
        } catch (const std::bad_alloc&) {
            abort_for_lack_of_memory();
        }
    }
    /// Aborts for an error of the user's own code, which is also logged.
    [[gnu::noinline]] void abort_with_escaped(const Error& error) noexcept;
    void log_loss(const Error& error) noexcept { outcome_.log_loss(loop_, error); }
    /// For an end that no callback passes on.
    void log_unheard_end() noexcept { outcome_.log_unless_reported(loop_); }

    void set_end_watcher(std::weak_ptr<EndWatcher> watcher) noexcept { end_watcher_ = std::move(watcher); }
    void on_close(Completion& closed);
    bool has_on_close() const { return static_cast<bool>(on_close_); }
    /// The owner has left its session.
    void note_over() { is_over_ = true; }
    void call_on_close() noexcept;
    /// The session is gone.
    void drop_callbacks() noexcept;

private:
    // This limit makes one busy endpoint or group leave room for the rest of the loop.
    static constexpr std::size_t calls_per_run = 1024;
    static constexpr std::size_t calls_per_turn = calls_per_run / 2;

    bool is_drain_due() const { return !drains_.empty() && limits_.is_half_empty(); }
    [[gnu::noinline]] void abort_for_lack_of_memory() noexcept { abort_with_escaped(about(no_memory())); }
    void add_due(NoticePtr notice) noexcept;
    NoticePtr slim_down(OperationPtr refused) const noexcept;
    std::size_t call_due() noexcept;
    void call_drain() noexcept;
    void call(Notice& notice) noexcept;

    Owner& owner_;
    Loop& loop_;
    QueueLimits limits_;
    Fifo<Notice> due_;
    std::size_t due_count_ = 0;
    std::size_t unstarted_count_ = 0; ///< Of those that have become due since the last turn.
    Fifo<Notice> drains_;
    std::size_t drain_count_ = 0;
    Completion on_close_;
    std::weak_ptr<EndWatcher> end_watcher_;
    Outcome outcome_;
    bool is_over_ = false;
};

} // namespace uvrdma::detail
