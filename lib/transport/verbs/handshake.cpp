#include "transport/verbs/handshake.hpp"

#include "loop/system_errors.hpp"
#include "transport/verbs/failures.hpp"

#include <algorithm>
#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

constexpr int wanted_read_depth = 64;
constexpr std::uint8_t most_retries = 7; // for a missing receive, it means for ever
constexpr std::uint8_t wait_of_640_us = 12;

/// Does what `rdma_accept` would do to the queue pair, but with our own traffic class in place of the client's.
void make_ready(rdma_cm_id* id, const rdma_conn_param& parameters, std::uint8_t traffic_class) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        ibv_qp_attr attributes{};
        attributes.qp_state = state;
        int mask = 0;
        if (rdma_init_qp_attr(id, &attributes, &mask) != 0) throw system_error(errno, "rdma_init_qp_attr");
        attributes.ah_attr.grh.traffic_class = traffic_class;
        attributes.max_dest_rd_atomic = parameters.responder_resources;
        attributes.max_rd_atomic = parameters.initiator_depth;
        if (const int error = ibv_modify_qp(id->qp, &attributes, mask)) throw system_error(error, "ibv_modify_qp");
    }
}

} // namespace

rdma_conn_param request_parameters(const Device& device, const std::string& private_data) {
    const ibv_device_attr& limits = device.limits();
    rdma_conn_param parameters{};
    parameters.private_data = private_data.empty() ? nullptr : private_data.data();
    parameters.private_data_len = static_cast<std::uint8_t>(private_data.size());
    parameters.responder_resources = static_cast<std::uint8_t>(std::min(wanted_read_depth, limits.max_qp_rd_atom));
    parameters.initiator_depth = static_cast<std::uint8_t>(std::min(wanted_read_depth, limits.max_qp_init_rd_atom));
    parameters.retry_count = most_retries;
    parameters.rnr_retry_count = most_retries;
    return parameters;
}

rdma_conn_param reply_parameters(const Device& device, const std::string& private_data, const CmEvent& request) {
    rdma_conn_param parameters = request_parameters(device, private_data);
    parameters.initiator_depth = std::min(parameters.initiator_depth, request.initiator_depth);
    // An iWARP driver may leave out how many reads the client wants. To allow more than it wants does no harm.
    if (!device.is_iwarp() || request.responder_resources != 0) {
        parameters.responder_resources = std::min(parameters.responder_resources, request.responder_resources);
    }
    return parameters;
}

// `ibv_query_qp` cannot tell: drivers give 0 there, or the other direction's depth, or a rounded one.
std::size_t settled_read_depth(const Device& device, const QueuePair& queues, std::size_t asked,
                               const CmEvent& established, bool is_connector, bool is_framed) {
    const std::size_t one_way = established.initiator_depth;
    const std::size_t other_way = established.responder_resources;
    if (!device.is_iwarp()) return is_connector ? std::min(asked, one_way) : asked;
    // iWARP drivers disagree on which field is for which direction.
    if (one_way != 0 || other_way != 0) return std::min({asked, one_way, other_way});
    // Either no reads are allowed, or the driver does not negotiate. A framed peer then allows what we asked for.
    const std::size_t assumed = is_framed ? asked : std::min<std::size_t>(asked, 1);
    return std::min<std::size_t>(assumed, queues.query().max_rd_atomic);
}

// On RoCE the client alone chooses the packet size, from its own interface. Small messages would then get through,
// and the first large one would hang until the connection is given up.
Error check_path_mtu(const rdma_cm_id& request) {
    const std::optional<ibv_port_attr> port = query_port(request);
    const std::size_t wanted = path_mtu(request);
    if (!port || request.verbs->device->transport_type == IBV_TRANSPORT_IWARP) return {};
    if (wanted <= bytes_of(port->active_mtu)) return {};
    return {std::errc::message_size, "the RDMA MTU is " + std::to_string(wanted) + " at the client and " +
                                         std::to_string(bytes_of(port->active_mtu)) +
                                         " at the server: give both interfaces the same MTU"};
}

void accept_request(rdma_cm_id* id, rdma_conn_param parameters, std::optional<std::uint8_t> traffic_class) {
    ibv_qp* const qp = id->qp;
    if (traffic_class) {
        make_ready(id, parameters, *traffic_class);
        parameters.qp_num = qp->qp_num;
        id->qp = nullptr; // librdmacm leaves alone a queue pair that it knows only by its number
    }
    const int error = rdma_accept(id, &parameters) == 0 ? 0 : errno;
    id->qp = qp;
    if (error != 0) throw system_error(error, "rdma_accept");
    shorten_receiver_not_ready_wait(qp);
}

void shorten_receiver_not_ready_wait(ibv_qp* qp) {
    ibv_qp_attr attributes{};
    attributes.min_rnr_timer = wait_of_640_us;
    ibv_modify_qp(qp, &attributes, IBV_QP_MIN_RNR_TIMER); // if the device refuses, the connection is only slower
}

} // namespace uvrdma::detail::verbs
