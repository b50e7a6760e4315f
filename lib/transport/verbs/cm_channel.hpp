#pragma once

#include "loop/handles.hpp"
#include "transport/verbs/process.hpp"

#include <rdma/rdma_cma.h>

#include <unordered_set>

namespace uvrdma::detail::verbs {

/// A copy of an event that has been acknowledged, since an id cannot be destroyed before that.
struct CmEvent {
    rdma_cm_event_type type;
    int status;
    rdma_cm_id* id; ///< In a connection request, a new one that the handler must own.
    std::uint8_t responder_resources;
    std::uint8_t initiator_depth;
    std::string private_data;
    rdma_ud_param datagram{}; ///< In a multicast join, how to reach the group.
};

/// Receives the events of an id, whose context pointer it is.
class CmHandler {
public:
    virtual void on_cm_event(const CmEvent& event) = 0;
    /// The kernel has forgotten the id, which can now only be destroyed.
    virtual void on_id_lost(const Error& why) = 0;
    /// Connection requests that waited while the channel was reopened have been turned away.
    virtual void on_requests_lost() {}

protected:
    ~CmHandler() = default;
};

struct DestroyEventChannel {
    void operator()(rdma_event_channel* channel) const { rdma_destroy_event_channel(channel); }
};

using EventChannel = std::unique_ptr<rdma_event_channel, DestroyEventChannel>;

/// Throws an Error; `no_such_device` if this process has no RDMA device to use.
EventChannel open_event_channel();

/// An event channel of librdmacm. When the process is locked out of it, it opens a new one and moves its ids there.
class CmChannel {
public:
    /// Throws an Error, as `open_event_channel` does.
    CmChannel() : current_(open_event_channel()) {}

    /// Returns the channel, after reopening it if this thread is locked out of it. Throws an Error.
    rdma_event_channel* get();
    /// Reopens the channel as `get` does. A failure is reported only to the handlers of the ids that are lost by it.
    void follow_process() noexcept;
    /// A child that merely cleans up after a fork must not take the ids away from its parent.
    bool is_inherited() const { return fork_detector_.has_forked(); }

    void add(rdma_cm_id* id) { ids_.insert(id); }
    void remove(rdma_cm_id* id);

    /// Passes the events to the handlers of their ids, from now on. Throws an Error.
    void watch(Loop& loop);
    void stop_watching();
    /// Call this after an id has moved here, since the kernel wakes nobody for the events that it brings along.
    void notice_moved_events();

private:
    void reopen();
    void start_watcher();
    void close_current();
    void report_lost_ids(const Error& why);
    void on_readable();
    bool dispatch_one();

    EventChannel current_;
    /// They are kept because the ids that could not move still point to them.
    std::vector<EventChannel> closed_channels_;
    std::unordered_set<rdma_cm_id*> ids_;
    std::unordered_set<rdma_cm_id*> lost_;
    ForkDetector fork_detector_;
    Loop* loop_ = nullptr;
    std::unique_ptr<Watcher> watcher_;
};

} // namespace uvrdma::detail::verbs
