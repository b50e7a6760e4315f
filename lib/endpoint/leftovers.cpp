#include "endpoint/leftovers.hpp"

namespace uvrdma::detail {
namespace {

// What an ended connection takes of the budget beside its unread bytes, so that their number is bounded too.
constexpr std::size_t cost_of_ended_connection = kibibyte;

} // namespace

// A large message that was put together beside the window may not fit. It then takes all that is free, and so keeps
// newcomers out until it is read.
void Leftovers::fit_lease() {
    const std::size_t size = inbox_.is_empty() ? 0 : cost_of_ended_connection + inbox_.unread_bytes();
    if (!lease_.try_resize(size)) lease_.resize(lease_.size() + lease_.budget().room_for(Need::essential));
}

void Leftovers::limit_wait(std::chrono::milliseconds timeout, Callback<void()> drop) {
    const bool may_go_unread = calls_.outcome().error() || receiver_.depends_on_reader();
    if (timer_ || !may_go_unread) return;
    timer_ = std::make_unique<Timer>(calls_.loop(), [this, timeout, drop = std::move(drop)]() mutable {
        if (receiver_.has_reader()) {
            timer_->start(timeout);
        } else {
            log_loss(timeout);
            drop();
        }
        calls_.wake();
    });
    timer_->start(timeout);
}

void Leftovers::log_loss(std::chrono::milliseconds timeout) {
    Outcome& outcome = calls_.outcome();
    const Error cause = outcome.error() ? outcome.error() : calls_.about({Errc::closed, "the peer has closed"});
    calls_.log_loss({cause.code(), cause.message() +
                                       "; its last messages were dropped, because nothing received them within " +
                                       describe_time(timeout) + " (close_timeout)"});
    outcome.mark_reported();
}

void Leftovers::release() {
    timer_.reset();
    lease_.resize(0);
}

} // namespace uvrdma::detail
