#include "loop/members.hpp"

namespace uvrdma::detail {

void Members::join(std::shared_ptr<Member> member) {
    loop_.prepare_scheduling();
    Member& joined = *member;
    joined.place_ = members_.insert(members_.end(), std::move(member));
    set_holding(joined, true);
}

void Members::leave(Member& member) {
    set_holding(member, false);
    const auto place = std::exchange(member.place_, std::nullopt);
    if (place) members_.erase(*place);
    if (are_all_closed()) on_all_closed_();
}

void Members::set_holding(Member& member, bool holds_loop) {
    if (!member.place_) return;
    if (std::exchange(member.holds_loop_, holds_loop) == holds_loop) {
        // Its task may have left the background while it waited. The end of a dispatch looks at that anyway.
        if (loop_.is_dispatching()) return;
    } else if (holds_loop) {
        ++loop_.holding_members_;
    } else {
        --loop_.holding_members_;
    }
    loop_.update_anchor();
}

void Members::require_open_session() const {
    if (is_closing_) throw Error(Errc::closed, "the session is closed");
}

void Members::schedule_alive_check() {
    if (check_interval_.count() == 0) return;
    if (!check_timer_) check_timer_ = std::make_unique<Timer>(loop_, [this] { check_all_alive(); });
    // Links count checks, not time, and each check is a full interval after the last: however long a callback
    // blocks this loop, the answer to a probe is read before the probe is given up.
    if (!check_timer_->is_running()) check_timer_->start(check_interval_);
}

void Members::check_all_alive() {
    for (const auto& member : members_) member->check_alive();
}

} // namespace uvrdma::detail
