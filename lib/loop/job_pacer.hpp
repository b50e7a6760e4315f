#pragma once

#include <cstdint>
#include <deque>
#include <memory>

namespace uvrdma::detail {

class Task;

/// Keeps jobs that may take long, such as the handlers of calls, from running ahead of a session's input. Jobs start
/// only within a millisecond of a look at every source. So what has arrived is read, and timed, before they go on.
/// Tasks that have to wait for that take turns.
class JobPacer {
public:
    using Ticket = std::uint64_t;

    /// Whether a job may start now. If not, its task must `wait`.
    bool try_start(std::uint64_t now_ns) {
        // The first one always may, however slow the machine is.
        if (is_first_job_) fresh_until_ns_ = now_ns + fresh_for_ns;
        is_first_job_ = false;
        return now_ns < fresh_until_ns_;
    }

    Ticket wait(std::weak_ptr<Task> task) {
        if (waiting_.empty()) turns_left_ = turns_around_a_poll;
        waiting_.push_back(std::move(task));
        return woken_ + waiting_.size();
    }
    bool is_waiting(Ticket ticket) const { return ticket > woken_; }
    bool has_waiting() const { return !waiting_.empty(); }

    /// Notes a turn of the loop while tasks wait. Returns whether every source has been looked at since the last job.
    bool note_turn() {
        --turns_left_;
        if (turns_left_ > 0) return false;
        turns_left_ = turns_around_a_poll;
        is_first_job_ = true;
        return true;
    }
    /// Whether the task that has waited longest may run now.
    bool can_wake_next(std::uint64_t now_ns) const {
        return has_waiting() && (is_first_job_ || now_ns < fresh_until_ns_);
    }
    /// Null if that task is gone.
    std::shared_ptr<Task> take_next() {
        std::shared_ptr<Task> task = waiting_.front().lock();
        waiting_.pop_front();
        ++woken_;
        return task;
    }

    void clear() {
        woken_ += waiting_.size();
        waiting_.clear();
    }

private:
    static constexpr std::uint64_t fresh_for_ns = 1'000'000;
    // A turn is noted before libuv polls, so only two of them are sure to have a whole poll between them.
    static constexpr int turns_around_a_poll = 2;

    std::deque<std::weak_ptr<Task>> waiting_;
    Ticket woken_ = 0;
    std::uint64_t fresh_until_ns_ = 0;
    int turns_left_ = 0;
    bool is_first_job_ = false;
};

} // namespace uvrdma::detail
