#pragma once

#include "loop/handles.hpp"

namespace uvrdma::detail {

/// The two precautions that last until the peer has first been heard from. On some links, the accepting side may not
/// speak before that. On some, the connecting side must nudge a peer that has overlooked what it sent.
class FirstContact {
public:
    bool has_heard_peer() const { return has_heard_peer_; }
    bool may_speak() const { return may_speak_; }

    void note_message() {
        has_heard_peer_ = true;
        may_speak_ = true;
    }
    /// A read or an atomic has come back.
    void note_answer() { has_got_answer_ = true; }

    void allow_speaking() { may_speak_ = true; }
    /// For a peer that never speaks first. `on_allowed` runs after `delay`.
    void allow_speaking_after(Loop& loop, std::chrono::milliseconds delay, Callback<void()> on_allowed);

    /// Calls `nudge` at growing intervals, until the peer shows that it is reading.
    void start_nudging(Loop& loop, Callback<void()> nudge);
    /// There is nothing to overlook yet, so nudging is to start with the first operation.
    void plan_nudging() { is_nudging_planned_ = true; }
    /// Whether nudging should start now. It is true at most once.
    bool take_planned_nudging() {
        if (!is_nudging_planned_) return false;
        is_nudging_planned_ = false;
        return !has_heard_peer_;
    }

    void stop_timer() { timer_.reset(); }

private:
    std::unique_ptr<Timer> timer_;
    bool has_heard_peer_ = false;
    bool has_got_answer_ = false;
    bool may_speak_ = false;
    bool is_nudging_planned_ = false;
};

} // namespace uvrdma::detail
