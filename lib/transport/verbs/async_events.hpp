#pragma once

// A device's async descriptor is shared by the whole process, so a session reads other sessions' events too.

#include "loop/handles.hpp"

#include <infiniband/verbs.h>

#include <atomic>
#include <optional>

namespace uvrdma::detail::verbs {

/// Holds the failure of a queue, which any thread may have read from the device. It is the queue's context pointer.
class FailureMailbox {
public:
    FailureMailbox() = default;
    FailureMailbox(const FailureMailbox&) = delete;
    FailureMailbox& operator=(const FailureMailbox&) = delete;
    ~FailureMailbox() { close(); }

    /// From now on a failure wakes the loop through `waker`.
    void open(Waker& waker);
    void close();
    std::optional<ibv_event_type> failure() const;

    /// If `event` is the failure of a queue whose mailbox is open, leaves it there and wakes its loop.
    static void deliver(const ibv_async_event& event);

private:
    static constexpr int none = -1;

    std::atomic<int> event_ = none;
};

/// Passes on all waiting events. Returns false if the device itself has failed.
bool drain_async_events(ibv_context* context);

} // namespace uvrdma::detail::verbs
