#include "session/session_core.hpp"

namespace uvrdma::detail {

SessionCore::SessionCore(uv_loop_t* loop, const SessionOptions& options, FabricMaker make_fabric)
    : options_(options), loop_(std::make_shared<Loop>(loop, options.busy_poll)), make_fabric_(std::move(make_fabric)),
      budget_(*loop_, options.receive_budget) {}

Fabric& SessionCore::fabric(Transport transport) {
    auto& slot = fabrics_[transport == Transport::verbs ? 0 : 1];
    if (!slot) slot = make_fabric_(transport, *loop_, options_);
    return *slot;
}

std::shared_ptr<HostWatch> SessionCore::host_watch() {
    auto watch = host_watch_.lock();
    if (!watch) {
        watch = std::make_shared<HostWatch>(*loop_);
        host_watch_ = watch;
    }
    return watch;
}

void SessionCore::join(std::shared_ptr<Member> member) {
    loop_->prepare();
    Member& joined = *member;
    joined.place_ = members_.insert(members_.end(), std::move(member));
}

void SessionCore::leave(Member& member) {
    if (const auto place = std::exchange(member.place_, {})) members_.erase(*place);
    if (closing_ && members_.empty()) loop_->schedule(*this);
}

void SessionCore::keep_watch() {
    if (options_.keep_alive_timeout.count() == 0) return;
    if (!keep_alive_) {
        keep_alive_ = std::make_unique<Timer>(*loop_, [this] { check_members(); });
        keep_alive_->unreference();
    }
    // Links count checks, not time, and each check is a full interval after the last: however long a callback
    // blocks this loop, the answer to a probe is read before the probe is given up.
    if (!keep_alive_->is_running()) keep_alive_->start(options_.keep_alive_timeout / checks_per_keep_alive_timeout);
}

void SessionCore::check_members() {
    for (const auto& member : members_) member->check_alive();
}

void SessionCore::close(Callback<void()> closed) {
    // What can fail comes first. The copy is needed because a member may leave as it closes.
    loop_->prepare();
    const std::vector<std::shared_ptr<Member>> members(members_.begin(), members_.end());
    if (closed) on_closed_.push_back(std::move(closed));
    closing_ = true;
    for (const auto& member : members) member->close();
    loop_->schedule(*this);
}

void SessionCore::run() noexcept {
    if (!closing_ || !members_.empty()) return;
    release_resources();
    loop_->retire(on_closed_);
}

void SessionCore::release_resources() {
    keep_alive_.reset();
    budget_.close();
    fabrics_ = {};
}

void SessionCore::destroy() noexcept {
    closing_ = true;
    const auto members = std::exchange(members_, {});
    for (const auto& member : members) member->abandon();
    release_resources();
    loop_->stop();
    for (const auto& member : members) member->drop_callbacks();
    std::exchange(on_closed_, {});
    loop_->set_log_writer({});
}

} // namespace uvrdma::detail
