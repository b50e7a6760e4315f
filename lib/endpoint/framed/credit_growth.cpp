#include "endpoint/framed/credit_growth.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

constexpr std::size_t max_window = 4 * mebibyte;

/// How much `grants` may grow now.
std::size_t next_step(const Grants& grants, std::size_t most) {
    return grants.may_grow() ? std::min(grants.capacity(), rest_of(most, grants.capacity())) : 0;
}

} // namespace

void CreditGrowth::start(Link& link, const QueuePlan& plan, bool peer_refunds) {
    link_ = &link;
    plan_ = plan;
    peer_refunds_ = peer_refunds;
}

void CreditGrowth::stop() {
    link_ = nullptr;
    stop_reviews();
    window_lease_.resize(0);
}

void CreditGrowth::on_flags(std::uint16_t flags) {
    requests_ |= flags & (FrameHeader::wants_receives | FrameHeader::wants_window);
    if ((flags & FrameHeader::retires) != 0) link_->keep_extra_receives(framer_.credits.own_receives.growth());
}

bool CreditGrowth::on_refund(std::uint32_t amount) {
    Grants& window = framer_.credits.own_window;
    if (!window.take_back(amount)) return false;
    awaits_refund_ = false;
    window_lease_.resize(window.growth());
    // The link frees a retired receive only when a frame has passed through it, and each answer is one more frame.
    if (link_->has_retired_receives()) recall_spare_credit();
    return true;
}

void CreditGrowth::answer_requests() {
    const std::uint16_t requests = std::exchange(requests_, 0);
    if (!peer_refunds_) return; // it would keep its growth for good
    // Receives come back whatever the application does. If it has taken nothing, more would only lock memory.
    if (framer_.credits.own_window.released() == 0) return;
    if (must_give_way()) {
        withhold_growth();
        return;
    }
    if ((requests & FrameHeader::wants_window) != 0) grow_window();
    if ((requests & FrameHeader::wants_receives) != 0) grow_receives();
}

// A peer that uses all of its credit has none to spare for a recall.
void CreditGrowth::withhold_growth() {
    Credits& credits = framer_.credits;
    credits.own_window.withhold_growth();
    credits.own_receives.withhold_growth();
    window_lease_.resize(credits.own_window.growth());
    link_->keep_extra_receives(credits.own_receives.growth());
}

void CreditGrowth::grow_window() {
    Grants& window = framer_.credits.own_window;
    const std::size_t step = next_step(window, max_window);
    if (step == 0) return;
    start_reviews(loop_);
    if (!window_lease_.try_resize(window.growth() + step)) return;
    window.grow(step);
    has_grown_ = true;
}

void CreditGrowth::grow_receives() {
    Grants& receives = framer_.credits.own_receives;
    const std::size_t step = next_step(receives, plan_.max_receives);
    if (step == 0) return;
    start_reviews(loop_);
    const std::size_t added = link_->keep_extra_receives(receives.growth() + step) - receives.growth();
    receives.grow(added);
    if (added != 0) has_grown_ = true;
}

// A recall takes all growth. What the load still needs is earned again within a few round trips.
bool CreditGrowth::shrink_to_load() {
    const Grants& window = framer_.credits.own_window;
    const Grants& receives = framer_.credits.own_receives;
    const std::size_t growth = window.growth() + receives.growth() * plan_.receive_size;
    const std::uint64_t taken = window.released() + fetched_;
    const std::uint64_t load = taken - std::exchange(taken_at_review_, taken);
    const bool is_needed = std::exchange(has_grown_, false) || 2 * load >= growth;
    const bool has_too_much = (must_give_way() || !is_needed) && (window.has_spare() || receives.has_spare());
    if (has_too_much || link_->has_retired_receives()) recall_spare_credit();
    return growth != 0 || link_->has_retired_receives();
}

/// Once a budget has been pressed, this stays true until all growth has gone back.
bool CreditGrowth::must_give_way() {
    const bool locks_more = framer_.credits.own_receives.growth() != 0;
    const bool is_pressed = window_lease_.budget().is_pressed() || (locks_more && locked_memory().is_pressed());
    is_giving_way_ = is_pressed || (is_giving_way_ && (locks_more || window_lease_.size() != 0));
    return is_giving_way_;
}

void CreditGrowth::recall_spare_credit() {
    if (awaits_refund_) return;
    awaits_refund_ = true;
    framer_.request_recall();
    wake_();
}

} // namespace uvrdma::detail
