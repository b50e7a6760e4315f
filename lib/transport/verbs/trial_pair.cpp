#include "transport/verbs/trial_pair.hpp"

#include "transport/verbs/failures.hpp"

namespace uvrdma::detail::verbs {
namespace {

constexpr std::uint64_t trial_time_ns = 200'000'000;

/// Gives `qp` the settings of the link's own queue pair, but itself as its peer.
bool connect_to_itself(ibv_qp& qp, rdma_cm_id& id) {
    const std::optional<ibv_port_attr> port = query_port(id);
    if (!port) return false;
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        ibv_qp_attr attributes{};
        attributes.qp_state = state;
        int mask = 0;
        if (rdma_init_qp_attr(&id, &attributes, &mask) != 0) return false;
        attributes.dest_qp_num = qp.qp_num;
        attributes.rq_psn = 0;
        attributes.sq_psn = 0;
        attributes.ah_attr.dlid = port->lid;
        attributes.ah_attr.grh.dgid = id.route.addr.addr.ibaddr.sgid;
        if (ibv_modify_qp(&qp, &attributes, mask) != 0) return false;
    }
    return true;
}

} // namespace

TrialPair::TrialPair(Device& device, rdma_cm_id& id) : cq_(ibv_create_cq(device.context(), 2, nullptr, nullptr, 0)) {
    if (!cq_) return;
    ibv_qp_init_attr shape{};
    shape.send_cq = cq_.get();
    shape.recv_cq = cq_.get();
    shape.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = 0};
    shape.qp_type = IBV_QPT_RC;
    qp_.reset(ibv_create_qp(device.domain().get(), &shape));
    if (qp_ && !connect_to_itself(*qp_, id)) qp_.reset();
}

bool TrialPair::post_empty_receive() {
    ibv_recv_wr receive{};
    ibv_recv_wr* failed = nullptr;
    return qp_ && ibv_post_recv(qp_.get(), &receive, &failed) == 0;
}

std::optional<ibv_wc> TrialPair::run(ibv_send_wr request) {
    ibv_send_wr* failed = nullptr;
    if (!qp_ || ibv_post_send(qp_.get(), &request, &failed) != 0) return std::nullopt;
    ibv_wc completion{};
    const std::uint64_t deadline = uv_hrtime() + trial_time_ns;
    int count = 0;
    while (count == 0 && uv_hrtime() < deadline) count = ibv_poll_cq(cq_.get(), 1, &completion);
    if (count != 1) return std::nullopt;
    return completion;
}

} // namespace uvrdma::detail::verbs
