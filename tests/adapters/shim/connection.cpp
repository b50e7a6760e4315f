// The shim's side of librdmacm: what a queue pair is granted, and what the events say.

#include "adapters/shim/parts.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace shim {
namespace {

constexpr const char* version = "RDMACM_1.0";
constexpr std::uint32_t siw_inline_size = 80;

/// What each handshake has settled. rxe and siw round these up, and siw quietly raises an incoming one that is too low.
std::map<const ibv_qp*, Depths> depths_by_qp;
std::map<const ibv_qp*, std::string> requests_by_qp;
std::mutex depths_mutex; ///< It guards both maps.
rdma_cm_event staged_event;

std::uint32_t inline_grant(const Profile& profile, const QueueShape& shape) {
    const std::uint32_t asked = shape.sizes.max_inline_data;
    switch (profile.inlining) {
    case Inlining::rounds_up:
        return static_cast<std::uint32_t>(size_of_send_entry(shape) - header_of_send_entry(shape) -
                                          header_of_inline_data);
    case Inlining::pretends: return asked;
    case Inlining::grants_limit: return profile.max_inline;
    default: return std::min(asked, profile.max_inline);
    }
}

/// Whether the driver refuses this shape. It sets errno as the driver would.
bool refuses(const Profile& profile, const QueueShape& shape) {
    if (shape.operations && !profile.takes_list_of_operations) {
        errno = EOPNOTSUPP;
        return true;
    }
    const ibv_qp_cap& asked = shape.sizes;
    const auto most_pieces = static_cast<std::uint32_t>(profile.max_send_pieces);
    const bool has_too_many_pieces = most_pieces != 0 && asked.max_send_sge > most_pieces;
    const bool never_refuses = profile.inlining == Inlining::cuts || profile.inlining == Inlining::pretends;
    const bool inlines_too_much = asked.max_inline_data > profile.max_inline && !never_refuses;
    if (!has_too_many_pieces && !inlines_too_much) return false;
    if (profile.inlining != Inlining::refuses_without_errno) errno = EINVAL;
    return true;
}

void rewrite_request(const Profile& profile, rdma_conn_param& depths) {
    if (profile.request == RequestDepths::right) return;
    const auto limit = static_cast<std::uint8_t>(profile.max_incoming_reads);
    depths.initiator_depth = limit;
    depths.responder_resources = profile.request == RequestDepths::device_limits ? limit : 0;
}

void note_depths(const ibv_qp* qp, Depths depths) {
    const std::lock_guard lock(depths_mutex);
    const auto entry = depths_by_qp.emplace(qp, depths).first;
    entry->second = {std::min(entry->second.incoming, depths.incoming),
                     std::min(entry->second.outgoing, depths.outgoing)};
}

void rewrite_established(const Profile& profile, const ibv_qp* qp, rdma_conn_param& event) {
    // On RoCE only the connecting side's event has depths. siw gives them the wrong way round.
    if (profile.is_iwarp) note_depths(qp, {event.initiator_depth, event.responder_resources});
    if (!profile.is_iwarp && !settled_depths(qp)) note_depths(qp, {event.responder_resources, event.initiator_depth});
    if (!profile.is_iwarp) return;
    const Depths depths = profile.established == EstablishedDepths::zero ? Depths() : *settled_depths(qp);
    event.responder_resources = depths.incoming;
    event.initiator_depth = depths.outgoing;
    if (profile.established == EstablishedDepths::swapped) std::swap(event.initiator_depth, event.responder_resources);
}

void echo_request(rdma_cm_event& event) {
    if (event.status != -ECONNRESET && event.status != -ECONNREFUSED) return;
    if (event.param.conn.private_data_len != 0) return;
    const std::lock_guard lock(depths_mutex);
    const std::string& request = requests_by_qp[event.id->qp];
    event.status = -ECONNRESET;
    event.param.conn.private_data = request.data();
    event.param.conn.private_data_len = static_cast<std::uint8_t>(request.size());
}

} // namespace

std::optional<Depths> settled_depths(const ibv_qp* qp) {
    const std::lock_guard lock(depths_mutex);
    const auto found = depths_by_qp.find(qp);
    return found == depths_by_qp.end() ? std::nullopt : std::optional(found->second);
}

} // namespace shim

using namespace shim;

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    ibv_qp_init_attr_ex extended{};
    std::memcpy(&extended, qp_init_attr, sizeof *qp_init_attr); // it begins with the same fields
    extended.comp_mask = IBV_QP_INIT_ATTR_PD;
    extended.pd = pd;
    if (rdma_create_qp_ex(id, &extended) != 0) return -1;
    qp_init_attr->cap = extended.cap;
    return 0;
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
    static auto* const create = real(rdma_create_qp_ex, "rdma_create_qp_ex", version);
    if (const int error = faults().before_create_qp ? faults().before_create_qp() : 0) {
        errno = error;
        return -1;
    }
    const Profile* profile = profile_of(id->verbs);
    QueueShape asked{qp_init_attr->cap, std::nullopt, asked_size_of(qp_init_attr->send_cq)};
    if ((qp_init_attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0) {
        asked.operations = qp_init_attr->send_ops_flags;
    }
    if (profile && refuses(*profile, asked)) return -1;

    ibv_qp_cap granted = qp_init_attr->cap;
    ibv_qp_init_attr_ex underneath = *qp_init_attr;
    if (profile) {
        granted.max_inline_data = inline_grant(*profile, asked);
        const std::uint32_t most = profile->is_iwarp ? siw_inline_size : granted.max_inline_data;
        underneath.cap.max_inline_data = std::min(granted.max_inline_data, most);
    }
    if (create(id, &underneath) != 0) return -1;
    if (!profile) granted = underneath.cap;
    if (const int error = track_queues(id->qp, asked, granted, underneath.cap.max_inline_data)) {
        rdma_destroy_qp(id);
        errno = error;
        return -1;
    }
    qp_init_attr->cap = granted;
    return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) {
    static auto* const destroy = real(rdma_destroy_qp, "rdma_destroy_qp", version);
    {
        const std::lock_guard lock(depths_mutex);
        depths_by_qp.erase(id->qp);
        requests_by_qp.erase(id->qp);
    }
    forget_queues(id->qp, [id] { destroy(id); });
}

int rdma_listen(rdma_cm_id* id, int backlog) {
    static auto* const listen = real(rdma_listen, "rdma_listen", version);
    const bool is_iwarp = id->verbs && id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
    return is_iwarp && faults().maps_ports ? 0 : listen(id, backlog);
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
    static auto* const connect = real(rdma_connect, "rdma_connect", version);
    if (id->qp && conn_param && conn_param->private_data) {
        const std::lock_guard lock(depths_mutex);
        requests_by_qp[id->qp].assign(static_cast<const char*>(conn_param->private_data), conn_param->private_data_len);
    }
    return connect(id, conn_param);
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
    static auto* const accept = real(rdma_accept, "rdma_accept", version);
    if (faults().before_accept) faults().before_accept();
    if (conn_param && id->qp) note_depths(id->qp, {conn_param->responder_resources, conn_param->initiator_depth});
    return accept(id, conn_param);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
    static auto* const get = real(rdma_get_cm_event, "rdma_get_cm_event", version);
    if (auto& staged = faults().next_event; staged && staged->id->channel == channel) {
        staged_event = *std::exchange(staged, {});
        *event = &staged_event;
        return 0;
    }
    if (get(channel, event) != 0) return -1;
    rdma_cm_event& got = **event;
    const Profile* profile = profile_of(got.id->verbs);
    if (profile && got.event == RDMA_CM_EVENT_CONNECT_REQUEST) rewrite_request(*profile, got.param.conn);
    if (profile && got.event == RDMA_CM_EVENT_ESTABLISHED && got.id->qp) {
        rewrite_established(*profile, got.id->qp, got.param.conn);
    }
    if (profile && profile->echoes_request && got.event == RDMA_CM_EVENT_REJECTED) echo_request(got);
    if (faults().on_event) faults().on_event(got);
    return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
    static auto* const acknowledge = real(rdma_ack_cm_event, "rdma_ack_cm_event", version);
    return event == &staged_event ? 0 : acknowledge(event);
}
