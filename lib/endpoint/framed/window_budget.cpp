#include "endpoint/framed/window_budget.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

constexpr std::size_t max_window = 4 * mebibyte;

} // namespace

void WindowBudget::start(Link& link, std::size_t max_receives, bool peer_refunds) {
    link_ = &link;
    max_receives_ = max_receives;
    peer_refunds_ = peer_refunds;
}

void WindowBudget::stop() {
    if (!link_) return; // the session, and with it the budget, may be gone
    link_ = nullptr;
    budget_.stop_reviewing(*this);
    budget_.release(window_growth_);
    window_growth_ = 0;
}

void WindowBudget::on_flags(std::uint16_t flags) {
    requests_ |= flags & (FrameHeader::wants_receives | FrameHeader::wants_window);
    if ((flags & FrameHeader::retires) != 0) give_back_unused();
}

bool WindowBudget::on_refund(std::uint32_t amount) {
    if (!framer_.credits.own_window.take_back(amount)) return false;
    awaits_refund_ = false;
    give_back_unused();
    // The link frees a retired receive only when a frame has passed through it, and each answer is one more frame.
    if (link_->has_retired_receives()) recall_spare_credit();
    return true;
}

void WindowBudget::answer_requests() {
    const std::uint16_t requests = std::exchange(requests_, 0);
    if (!peer_refunds_) return; // it would keep its growth for good
    // Receives come back whatever the application does. If it has taken nothing, more would only lock memory.
    if (framer_.credits.own_window.released() == 0) return;
    has_asked_for_more_ = true;
    give_back_unused();
    if ((requests & FrameHeader::wants_window) != 0) grow_window();
    if ((requests & FrameHeader::wants_receives) != 0) grow_receives();
}

void WindowBudget::grow_window() {
    Grants& window = framer_.credits.own_window;
    if (!window.may_grow() || window.capacity() >= max_window) return;
    budget_.start_reviewing(*this);
    const std::size_t step = std::min(window.capacity(), max_window - window.capacity());
    if (!budget_.try_grow(step)) return;
    window_growth_ += step;
    window.grow(step);
}

void WindowBudget::grow_receives() {
    Grants& receives = framer_.credits.own_receives;
    if (!receives.may_grow() || receives.capacity() >= max_receives_) return;
    budget_.start_reviewing(*this);
    const std::size_t step = std::min(receives.capacity(), max_receives_ - receives.capacity());
    const std::size_t added = link_->add_receives(step);
    added_receives_ += added;
    receives.grow(added);
}

/// Whether the peer has done more since the last review than its first credit would have allowed.
bool WindowBudget::was_busy() const {
    const std::uint64_t bytes = framer_.credits.own_window.released() - window_released_;
    const std::uint64_t frames = framer_.credits.own_receives.released() - receives_released_;
    return has_asked_for_more_ || has_fetched_ || bytes >= min_window || frames >= max_receives_;
}

void WindowBudget::review_growth() {
    const Grants& window = framer_.credits.own_window;
    const Grants& receives = framer_.credits.own_receives;
    const bool is_idle = !was_busy();
    window_released_ = window.released();
    receives_released_ = receives.released();
    has_asked_for_more_ = false;
    has_fetched_ = false;

    if (is_idle && (window.has_spare() || receives.has_spare())) recall_spare_credit();
    give_back_unused();
    if (window_growth_ == 0 && added_receives_ == 0) budget_.stop_reviewing(*this);
}

void WindowBudget::recall_spare_credit() {
    if (awaits_refund_) return;
    awaits_refund_ = true;
    framer_.request_recall();
    wake_();
}

void WindowBudget::give_back_unused() {
    const std::size_t window_growth = framer_.credits.own_window.growth();
    budget_.release(window_growth_ - window_growth);
    window_growth_ = window_growth;

    const std::size_t added_receives = framer_.credits.own_receives.growth();
    if (added_receives != added_receives_) link_->retire_receives(added_receives_ - added_receives);
    added_receives_ = added_receives;
}

} // namespace uvrdma::detail
