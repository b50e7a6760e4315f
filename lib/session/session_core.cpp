#include "session/session_core.hpp"

#include "loop/reviews.hpp"
#include "loop/socket_descriptor.hpp"

namespace uvrdma::detail {

SessionCore::SessionCore(uv_loop_t* loop, const SessionOptions& options, Fabrics::Maker make_fabric)
    : secret_(options.secret ? std::make_shared<Secret>(*options.secret) : nullptr), budget_(options.receive_budget),
      loop_(std::make_shared<Loop>(loop, options.busy_poll)), fabrics_(*loop_, options, std::move(make_fabric)),
      members_(*loop_, options.keep_alive_timeout / checks_per_keep_alive_timeout, [this] { loop_->schedule(*this); }) {
}

SessionCounters SessionCore::counters() const {
    const LockedMemory locked = fabrics_.locked_memory();
    SessionCounters now = tally_;
    now.receive_budget_used = budget_.used();
    now.registered_bytes = locked.bytes;
    now.registrations = locked.registrations;
    return now;
}

std::shared_ptr<HostWatch> SessionCore::host_watch() {
    auto watch = host_watch_.lock();
    if (!watch) {
        watch = std::make_shared<HostWatch>(*loop_);
        host_watch_ = watch;
    }
    return watch;
}

void SessionCore::close(Callback<void()> closed) {
    if (loop_->is_closed_by_host()) {
        const auto self = shared_from_this(); // the captures that this drops may own the session
        destroy();
        if (closed) closed();
        return;
    }
    // What can fail comes first. The copy is needed because a member may leave as it closes.
    loop_->prepare_scheduling();
    const std::vector<std::shared_ptr<Member>> members(members_.all().begin(), members_.all().end());
    if (closed) on_closed_.push_back(std::move(closed));
    members_.mark_closing();
    for (const auto& member : members) member->close();
    loop_->schedule(*this);
}

void SessionCore::run() noexcept {
    if (!members_.are_all_closed()) return;
    release_resources();
    loop_->retire(on_closed_);
}

void SessionCore::release_resources() {
    members_.cancel_alive_check();
    loop_->reviews().close();
    fabrics_.clear();
}

// Its destructors would end the parent's connections, so it stays in memory, where a leak checker can reach it.
void SessionCore::leave_to_parent() noexcept {
    static std::atomic<SessionCore*> last_left;
    loop_->leave_to_parent();
    self_ = shared_from_this();
    left_before_ = last_left.exchange(this);
}

void SessionCore::abandon(const Members::List& members) noexcept {
    // This may be the parent of a daemon, which goes on with the sockets.
    std::optional<LeaveSocketsToFork> for_daemon;
    if (!loop_->has_run_since_fork()) for_daemon.emplace();
    for (const auto& member : members) member->abandon();
    release_resources();
}

void SessionCore::destroy() noexcept {
    members_.mark_closing();
    if (loop_->is_inherited()) {
        leave_to_parent();
        return;
    }
    const Members::List members = members_.take_all();
    abandon(members);
    loop_->stop();
    for (const auto& member : members) member->drop_callbacks();
    std::exchange(on_closed_, {});
    loop_->set_log_writer({});
}

} // namespace uvrdma::detail
