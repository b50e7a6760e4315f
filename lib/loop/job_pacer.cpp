#include "loop/job_pacer.hpp"

#include <algorithm>
#include <utility>

namespace uvrdma::detail {
namespace {

constexpr std::uint64_t turn_ns = 1'000'000;
constexpr std::uint64_t longest_round_ns = 50'000'000;
// A round begins before libuv polls, so only two turns of the loop are sure to have a whole poll between them.
constexpr int loop_turns_in_a_pause = 2;
// Transfers get one part of time for so many of the jobs, unless they stand still.
constexpr std::uint64_t job_time_per_transfer_time = 8;

} // namespace

bool JobPacer::try_start(Ticket ticket, std::uint64_t now_ns) {
    if (ticket != woken_) return now_ns < fresh_until_ns_;
    // A turn is timed from its first job, so that one runs however slow the machine is.
    if (std::exchange(is_turn_new_, false)) turn_end_ns_ = now_ns + turn_ns;
    return now_ns < turn_end_ns_;
}

void JobPacer::note_job(std::uint64_t began_ns, std::uint64_t ended_ns) {
    busy_ns_ += ended_ns - began_ns;
    last_job_end_ns_ = ended_ns;
}

JobPacer::Ticket JobPacer::wait(std::weak_ptr<Task> task, std::uint64_t now_ns) {
    if (waiting_.empty()) begin_pause(now_ns);
    waiting_.push_back(std::move(task));
    return woken_ + waiting_.size();
}

void JobPacer::begin_pause(std::uint64_t now_ns) {
    pause_began_ns_ = now_ns;
    loop_turns_left_ = loop_turns_in_a_pause;
}

/// A link moves only so much in one turn of the loop, and slow jobs leave it much to do.
bool JobPacer::must_catch_up(std::uint64_t now_ns) {
    if (loop_turns_for_transfer_ == 0) return false;
    --loop_turns_for_transfer_;
    return now_ns < last_job_end_ns_ + busy_ns_ / job_time_per_transfer_time;
}

bool JobPacer::try_begin_round(std::uint64_t now_ns) {
    if (loop_turns_left_ > 0) --loop_turns_left_;
    if (must_catch_up(now_ns) || loop_turns_left_ > 0) return false;
    // Jobs get as much time as the rest of the loop has taken, so that its slow turns cannot starve them.
    round_end_ns_ = now_ns + std::clamp(now_ns - pause_began_ns_, turn_ns, longest_round_ns);
    fresh_until_ns_ = now_ns + turn_ns;
    busy_ns_ = 0;
    loop_turns_for_transfer_ = 0;
    return true;
}

std::shared_ptr<Task> JobPacer::take_next() {
    std::shared_ptr<Task> task = waiting_.front().lock();
    waiting_.pop_front();
    ++woken_;
    is_turn_new_ = true;
    return task;
}

bool JobPacer::end_turn(std::uint64_t now_ns) {
    begin_pause(now_ns);
    return has_waiting() && now_ns < round_end_ns_;
}

void JobPacer::clear() {
    woken_ += waiting_.size();
    waiting_.clear();
}

} // namespace uvrdma::detail
