#pragma once

// A device's async descriptor is shared by the whole process, so a session reads other sessions' events too.

#include "loop/handles.hpp"

#include <infiniband/verbs.h>

#include <atomic>
#include <optional>

namespace uvrdma::detail::verbs {

/// Where the failure of a queue is left, by whichever thread reads it. It is the queue's context pointer.
class FailureBox {
public:
    FailureBox() = default;
    FailureBox(const FailureBox&) = delete;
    FailureBox& operator=(const FailureBox&) = delete;
    ~FailureBox() { close(); }

    /// From now on a failure rings `alarm`.
    void open(Alarm& alarm);
    void close();
    std::optional<ibv_event_type> failure() const;

private:
    friend bool drain_async_events(ibv_context* context);
    static constexpr int none = -1;

    std::atomic<int> event_ = none;
};

/// Passes on all waiting events. False if the device itself has failed.
bool drain_async_events(ibv_context* context);

} // namespace uvrdma::detail::verbs
