#include "transport/verbs/cm_channel.hpp"

#include "base/errors.hpp"
#include "loop/standard_descriptors.hpp"
#include "transport/verbs/device_faults.hpp"

#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

// An event can have an adapter's firmware make a queue pair, which may take milliseconds.
constexpr std::uint64_t dispatch_time_per_turn_ns = 2'000'000;

CmHandler* handler_of(const rdma_cm_id* id) {
    return static_cast<CmHandler*>(id->context);
}

bool has_waiting_events(const rdma_event_channel& channel) {
    pollfd wanted{channel.fd, POLLIN, 0};
    return poll(&wanted, 1, 0) == 1;
}

} // namespace

EventChannel open_event_channel() {
    const StandardDescriptorGuard guard;
    // Asked for a node that is missing, librdmacm would wait 5 s for udev.
    if (!has_device_node("rdma_cm")) explain_missing_device();
    // libibverbs loads its providers only once. Without descriptors it would go without them for good.
    static std::atomic<bool> has_providers;
    if (!has_providers) require_spare_descriptors();
    EventChannel channel(rdma_create_event_channel());
    if (!channel) explain_missing_device();
    has_providers = true;
    return channel;
}

rdma_event_channel* CmChannel::get() {
    if (!current_ || is_locked_out_of(current_->fd)) reopen();
    return current_.get();
}

void CmChannel::follow_process() noexcept {
    // A failure has been reported to the handlers already, and the next `get` tries again.
    if (current_) failure_of([this] { get(); });
}

void CmChannel::remove(rdma_cm_id* id) {
    ids_.erase(id);
    lost_.erase(id);
}

void CmChannel::reopen() {
    const char* change = is_inherited() ? "the process has forked" : "the process has changed its user or rights";
    fork_detector_.reset();
    EventChannel new_channel;
    try {
        new_channel = open_event_channel();
    } catch (const Error& error) {
        // Left open, the channel would keep its listeners' clients waiting for an answer that cannot come.
        lost_.merge(ids_);
        close_current();
        report_lost_ids(in_context(change, error));
        throw;
    }
    // The kernel checks only the new channel's owner when an id moves.
    const bool had_events = current_ && has_waiting_events(*current_);
    for (rdma_cm_id* id : ids_) {
        if (rdma_migrate_id(id, new_channel.get()) != 0) lost_.insert(id);
    }
    for (rdma_cm_id* id : lost_) ids_.erase(id);
    close_current();
    current_ = std::move(new_channel);
    if (loop_) start_watcher();
    for (rdma_cm_id* id : ids_) {
        if (had_events && handler_of(id)) handler_of(id)->on_requests_lost();
    }
    report_lost_ids({std::errc::connection_aborted, std::string(change) + ", and another process has taken it over"});
}

void CmChannel::close_current() {
    watcher_.reset();
    if (!current_) return;
    close(std::exchange(current_->fd, -1));
    closed_channels_.push_back(std::move(current_));
}

void CmChannel::report_lost_ids(const Error& why) {
    // The ids are taken one at a time, since a handler may destroy any of them.
    while (!lost_.empty()) {
        rdma_cm_id* id = lost_.extract(lost_.begin()).value();
        if (CmHandler* handler = handler_of(id)) handler->on_id_lost(why);
    }
}

void CmChannel::watch(Loop& loop) {
    loop_ = &loop;
    start_watcher();
}

void CmChannel::start_watcher() {
    watcher_ = std::make_unique<Watcher>(*loop_, current_->fd, [this](int, int) { on_readable(); });
    watcher_->watch(UV_READABLE);
}

void CmChannel::stop_watching() {
    watcher_.reset();
    loop_ = nullptr;
}

void CmChannel::notice_moved_events() {
    if (watcher_) watcher_->restart();
}

void CmChannel::on_readable() {
    const StandardDescriptorGuard guard; // librdmacm opens a device when it first sees an event on it
    const std::uint64_t began_ns = uv_hrtime();
    while (current_) {
        if (!dispatch_one()) return;
        if (uv_hrtime() - began_ns >= dispatch_time_per_turn_ns) return;
    }
}

/// Returns whether another event may be taken in this turn.
bool CmChannel::dispatch_one() {
    rdma_cm_event* raw = nullptr;
    if (rdma_get_cm_event(current_.get(), &raw) != 0) {
        if (errno == EACCES) follow_process();
        return false;
    }
    // Where a step of librdmacm's own has failed, the status is -1 and the cause is in errno.
    const int status = raw->status == -1 && errno != 0 ? -errno : raw->status;
    const rdma_conn_param& parameters = raw->param.conn;
    CmEvent event{raw->event, status, raw->id, parameters.responder_resources, parameters.initiator_depth, {}};
    if (event.type == RDMA_CM_EVENT_MULTICAST_JOIN) event.datagram = raw->param.ud;
    const Error failure = failure_of([&] {
        if (!parameters.private_data) return;
        event.private_data.assign(static_cast<const char*>(parameters.private_data), parameters.private_data_len);
    });
    CmHandler* handler = handler_of(raw->id); // a request inherits its listener's
    rdma_ack_cm_event(raw);
    if (failure && event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        rdma_destroy_id(event.id);
        if (loop_) loop_->log(failure, Urgency::routine);
    } else if (handler && failure) {
        handler->on_id_lost(failure);
    } else if (handler) {
        handler->on_cm_event(event);
    }
    // A request ends the turn, since a task has yet to make its queue pair.
    return event.type != RDMA_CM_EVENT_CONNECT_REQUEST;
}

} // namespace uvrdma::detail::verbs
