#pragma once

#include "loop/handles.hpp"
#include "transport/link.hpp"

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

    /// For a peer that never speaks first, `on_allowed` runs after `delay`, if there is one.
    void start(const LinkFacts& link, Loop& loop, std::optional<std::chrono::milliseconds> delay,
               Callback<void()> on_allowed) {
        may_speak_ = !link.must_receive_first;
        if (may_speak_ || !delay) return;
        timer_ = std::make_unique<Timer>(loop, [this, on_allowed = std::move(on_allowed)]() mutable {
            may_speak_ = true;
            on_allowed();
        });
        timer_->start(*delay);
    }

    void stop_timer() { timer_.reset(); }

private:
    std::unique_ptr<Timer> timer_;
    bool has_heard_peer_ = false;
    bool may_speak_ = false;
};

} // namespace uvrdma::detail
