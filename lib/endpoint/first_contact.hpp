#pragma once

#include "loop/handles.hpp"

namespace uvrdma::detail {

/// Whether the peer has been heard from. On some links, the accepting side may not speak before that.
class FirstContact {
public:
    bool has_heard_peer() const { return has_heard_peer_; }
    bool may_speak() const { return may_speak_; }

    void note_message() {
        has_heard_peer_ = true;
        may_speak_ = true;
    }

    void allow_speaking() { may_speak_ = true; }
    /// For a peer that never speaks first. `on_allowed` runs after `delay`.
    void allow_speaking_after(Loop& loop, std::chrono::milliseconds delay, Callback<void()> on_allowed) {
        timer_ = std::make_unique<Timer>(loop, [this, on_allowed = std::move(on_allowed)]() mutable {
            may_speak_ = true;
            on_allowed();
        });
        timer_->start(delay);
    }

    void stop_timer() { timer_.reset(); }

private:
    std::unique_ptr<Timer> timer_;
    bool has_heard_peer_ = false;
    bool may_speak_ = false;
};

} // namespace uvrdma::detail
