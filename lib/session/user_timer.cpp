#include "session/user_timer.hpp"

#include "base/time.hpp"

namespace uvrdma::detail {

void UserTimer::start(std::chrono::milliseconds delay) {
    Members& members = loop_->members();
    is_cancelled_ = members.is_closing();
    const bool waits = delay.count() > 0 && !is_cancelled_;
    if (waits) timer_ = std::make_unique<Timer>(*loop_, [this] { on_timer(); });
    members.join(shared_from_this());
    if (waits) {
        deadline_ns_ = deadline_after(uv_hrtime(), delay);
        timer_->start(std::min(delay, longest_time));
    } else {
        loop_->schedule(*this);
    }
}

void UserTimer::set_referenced(bool is_referenced) {
    if (timer_) loop_->members().set_holding(*this, is_referenced);
}

// libuv counts whole milliseconds, so its timers can be up to one early.
void UserTimer::on_timer() {
    const std::chrono::milliseconds time_left = time_until(deadline_ns_, uv_hrtime());
    if (time_left.count() > 0) {
        timer_->start(time_left);
    } else {
        loop_->schedule(*this);
    }
}

void UserTimer::close() noexcept {
    if (!done_) return;
    is_cancelled_ = true;
    timer_.reset();
    loop_->schedule(*this);
}

void UserTimer::run() noexcept {
    timer_.reset();
    loop_->members().leave(*this);
    Error outcome;
    if (is_cancelled_) {
        outcome = or_no_memory(
            [] { return Error(std::errc::operation_canceled, "the timer was cancelled, or its session has closed"); });
    }
    Completion done = std::move(done_);
    const auto call = [&] { done(outcome); };
    if (connection_) {
        connection_->user_calls().guard(call);
    } else if (const Error escaped = failure_of(call)) {
        loop_->log(escaped);
    }
}

} // namespace uvrdma::detail
