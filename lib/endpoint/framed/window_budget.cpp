#include "endpoint/framed/window_budget.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

constexpr std::size_t max_window = 4 * mebibyte;

} // namespace

void CreditSizer::reserve(std::size_t window, std::size_t max_receives) {
    budget_.reserve(window);
    reserved_ = window;
    max_receives_ = max_receives;
}

void CreditSizer::start(Link& link, bool peer_refunds) {
    link_ = &link;
    peer_refunds_ = peer_refunds;
}

void CreditSizer::keep_only(std::size_t bytes) {
    link_ = nullptr;
    if (reserved_ == 0 && bytes == 0) return; // the session, and with it the budget, may be gone
    budget_.stop_reviewing(*this);
    budget_.release_growth(std::exchange(window_growth_, 0), peer_refunds_);
    budget_.release(std::exchange(reserved_, bytes));
    budget_.charge(bytes);
}

void CreditSizer::on_flags(std::uint16_t flags) {
    wishes_ |= flags & (FrameHeader::wants_receives | FrameHeader::wants_window);
    if ((flags & FrameHeader::retires) != 0) give_back_unused();
}

bool CreditSizer::on_refund(std::uint32_t amount) {
    if (!framer_.credits.own_window.take_back(amount)) return false;
    awaits_refund_ = false;
    give_back_unused();
    // The link frees a retired receive only when a frame has passed through it, and each answer is one more frame.
    if (link_->has_retired_receives()) recall();
    return true;
}

void CreditSizer::grant_wishes() {
    const std::uint16_t wishes = std::exchange(wishes_, 0);
    Grants& window = framer_.credits.own_window;
    Grants& receives = framer_.credits.own_receives;
    // Receives come back whatever the application does, and more of them would only lock memory for nothing.
    if (window.released() == 0) return;
    has_wished_ = true;
    give_back_unused();

    const bool wants_window = (wishes & FrameHeader::wants_window) != 0;
    if (wants_window && window.may_grow() && window.capacity() < max_window) {
        budget_.start_reviewing(*this);
        const std::size_t step = std::min(window.capacity(), max_window - window.capacity());
        if (budget_.try_grow(step, peer_refunds_)) {
            window_growth_ += step;
            window.grow(step);
        }
    }
    const bool wants_receives = (wishes & FrameHeader::wants_receives) != 0;
    if (wants_receives && receives.may_grow() && receives.capacity() < max_receives_) {
        budget_.start_reviewing(*this);
        const std::size_t step = std::min(receives.capacity(), max_receives_ - receives.capacity());
        const std::size_t added = link_->add_receives(step);
        added_receives_ += added;
        receives.grow(added);
    }
}

/// Whether the peer has done more since the last review than its first credit would have allowed.
bool CreditSizer::was_busy() {
    const Grants& window = framer_.credits.own_window;
    const Grants& receives = framer_.credits.own_receives;
    const std::uint64_t bytes = window.released() - std::exchange(window_released_, window.released());
    const std::uint64_t frames = receives.released() - std::exchange(receives_released_, receives.released());
    return std::exchange(has_wished_, false) || bytes >= min_window || frames >= max_receives_;
}

void CreditSizer::review_growth() {
    Grants& window = framer_.credits.own_window;
    Grants& receives = framer_.credits.own_receives;
    const bool is_idle = !was_busy();
    if (!peer_refunds_) {
        window.set_shrinking(is_idle);
        receives.set_shrinking(is_idle);
        if (framer_.owes_credit()) wake_();
    } else if (is_idle && (window.has_spare() || receives.has_spare())) {
        recall();
    }
    give_back_unused();
    if (window_growth_ == 0 && added_receives_ == 0) budget_.stop_reviewing(*this);
}

void CreditSizer::recall() {
    if (std::exchange(awaits_refund_, true)) return;
    framer_.request_recall();
    wake_();
}

void CreditSizer::give_back_unused() {
    const std::size_t window_growth = framer_.credits.own_window.growth();
    budget_.release_growth(window_growth_ - window_growth, peer_refunds_);
    window_growth_ = window_growth;

    const std::size_t added_receives = framer_.credits.own_receives.growth();
    if (added_receives != added_receives_) link_->retire_receives(added_receives_ - added_receives);
    added_receives_ = added_receives;
}

} // namespace uvrdma::detail
