#pragma once

#include "base/budget.hpp"
#include "endpoint/receiver.hpp"
#include "loop/handles.hpp"

namespace uvrdma::detail {

/// Looks after the messages that are unread when a connection ends: they keep their part of the receive budget, and
/// wait for a reader.
class Leftovers {
public:
    Leftovers(Budget::Lease lease, Inbox& inbox, const Receiver& receiver, UserCalls& calls)
        : lease_(std::move(lease)), inbox_(inbox), receiver_(receiver), calls_(calls) {}

    /// The link is gone: gives back all of the budget that the messages do not take.
    void fit_lease();
    /// After a failure, a program that does not receive must not wait for ever to hear of it. Nor may a coroutine that
    /// has stopped receiving leave its endpoint behind. So `drop` runs once there has been no reader for `timeout`.
    void limit_wait(std::chrono::milliseconds timeout, Callback<void()> drop);
    /// Whether nothing but that limit will bring the user's `on_close`.
    bool awaits_timeout() const { return timer_ && calls_.outcome().error() && !receiver_.has_reader(); }
    /// The inbox must be empty.
    void release();

private:
    void log_loss(std::chrono::milliseconds timeout);

    Budget::Lease lease_;
    Inbox& inbox_;
    const Receiver& receiver_;
    UserCalls& calls_;
    std::unique_ptr<Timer> timer_;
};

} // namespace uvrdma::detail
