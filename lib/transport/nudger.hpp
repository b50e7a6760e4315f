#pragma once

#include "loop/handles.hpp"

namespace uvrdma::detail {

/// For the connecting side on iWARP. Linux's siw accepts before it watches the socket, and what arrives in between lies
/// unread until more bytes come. So empty writes follow the first work, at growing intervals, until the peer is heard.
class Nudger {
public:
    /// `nudge` posts an empty write. It may end the link.
    Nudger(Loop& loop, Callback<void()> nudge) : loop_(loop), nudge_(std::move(nudge)) {}

    /// Before this call, it does nothing.
    void expect_deaf_peer() { is_needed_ = true; }
    void note_work() {
        if (is_needed_ && !timer_) start();
    }
    /// A message or an answer has come.
    void note_peer_heard() { is_needed_ = false; }
    void stop() {
        is_needed_ = false;
        timer_.reset();
    }

private:
    void start();
    void on_timer();

    Loop& loop_;
    Callback<void()> nudge_;
    std::unique_ptr<Timer> timer_;
    std::chrono::milliseconds delay_{20};
    bool is_needed_ = false;
};

} // namespace uvrdma::detail
