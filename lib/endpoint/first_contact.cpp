#include "endpoint/first_contact.hpp"

namespace uvrdma::detail {
namespace {

constexpr std::chrono::milliseconds first_nudge_delay{20};
constexpr std::chrono::milliseconds last_nudge_delay{2500};
constexpr int nudge_delay_factor = 5;

} // namespace

void FirstContact::allow_speaking_after(Loop& loop, std::chrono::milliseconds delay, Callback<void()> on_allowed) {
    timer_ = std::make_unique<Timer>(loop, [this, on_allowed = std::move(on_allowed)]() mutable {
        may_speak_ = true;
        on_allowed();
    });
    timer_->start(delay);
}

// Linux's siw accepts before it watches the socket. What arrives in between lies unread until more bytes come.
void FirstContact::start_nudging(Loop& loop, Callback<void()> nudge) {
    timer_ = std::make_unique<Timer>(loop, [this, nudge = std::move(nudge), delay = first_nudge_delay]() mutable {
        if (has_heard_peer_ || has_got_answer_) {
            stop_timer();
            return;
        }
        if (delay < last_nudge_delay) {
            delay *= nudge_delay_factor;
            timer_->start(delay);
        }
        nudge(); // last, because it may end the connection
    });
    timer_->start(first_nudge_delay);
}

} // namespace uvrdma::detail
