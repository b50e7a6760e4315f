#pragma once

#include <cstdint>
#include <deque>
#include <memory>

namespace uvrdma::detail {

class Task;

/// Keeps jobs that may take long, such as the handlers of calls, from running ahead of a session's input.
///
/// Jobs run in rounds, and between two rounds the loop looks at every source. So what has arrived is read, and timed,
/// before they go on. Within a round, the tasks that have jobs take turns.
class JobPacer {
public:
    using Ticket = std::uint64_t;

    // For a task that has a job.
    /// Whether it may start now. If not, the task must `wait`. `ticket` is the last one that it got, or 0.
    bool try_start(Ticket ticket, std::uint64_t now_ns);
    void note_job(std::uint64_t began_ns, std::uint64_t ended_ns);
    Ticket wait(std::weak_ptr<Task> task, std::uint64_t now_ns);
    bool is_waiting(Ticket ticket) const { return ticket > woken_; }

    /// Notes that a connection is in the middle of moving much data.
    void note_transfer() { loop_turns_for_transfer_ = longest_transfer_gap; }

    // For the loop.
    bool has_waiting() const { return !waiting_.empty(); }
    /// Comes once in each turn of the loop while tasks wait.
    bool try_begin_round(std::uint64_t now_ns);
    /// Gives the turn to the task that has waited longest. It is null if that is gone.
    std::shared_ptr<Task> take_next();
    /// Returns whether the round goes on.
    bool end_turn(std::uint64_t now_ns);
    void clear();

private:
    /// A transfer counts as stalled after so many turns of the loop, in which a peer has had time to wake.
    static constexpr int longest_transfer_gap = 512;

    void begin_pause(std::uint64_t now_ns);
    bool must_catch_up(std::uint64_t now_ns);

    std::deque<std::weak_ptr<Task>> waiting_;
    Ticket woken_ = 0;
    std::uint64_t turn_end_ns_ = 0;
    std::uint64_t fresh_until_ns_ = 0; ///< Until then, a task needs no turn.
    std::uint64_t round_end_ns_ = 0;
    std::uint64_t pause_began_ns_ = 0;
    std::uint64_t busy_ns_ = 0; ///< What jobs have taken since the last round began.
    std::uint64_t last_job_end_ns_ = 0;
    int loop_turns_left_ = 0;
    int loop_turns_for_transfer_ = 0;
    bool is_turn_new_ = false;
};

} // namespace uvrdma::detail
