#include "transport/verbs/immediates.hpp"

#include "transport/verbs/failures.hpp"

#include <algorithm>

namespace uvrdma::detail::verbs {
namespace {

constexpr std::uint32_t intels_vendor_id = 0x8086;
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

bool post_empty_write(ibv_qp& qp) {
    ibv_recv_wr receive{};
    ibv_recv_wr* failed_receive = nullptr;
    ibv_send_wr write{};
    write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    write.wr.rdma.rkey = rkey_of_nothing;
    ibv_send_wr* failed_write = nullptr;
    return ibv_post_recv(&qp, &receive, &failed_receive) == 0 && ibv_post_send(&qp, &write, &failed_write) == 0;
}

/// The opcode with which the device reports a write that it makes to itself, if that can be found out.
std::optional<ibv_wc_opcode> try_write_with_immediate(Device& device, rdma_cm_id& id) {
    const auto destroy_cq = [](ibv_cq* queue) { ibv_destroy_cq(queue); };
    const auto destroy_qp = [](ibv_qp* pair) { ibv_destroy_qp(pair); };
    const std::unique_ptr<ibv_cq, decltype(destroy_cq)> cq(ibv_create_cq(device.context(), 2, nullptr, nullptr, 0));
    if (!cq) return std::nullopt;
    ibv_qp_init_attr shape{};
    shape.send_cq = cq.get();
    shape.recv_cq = cq.get();
    shape.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = 0};
    shape.qp_type = IBV_QPT_RC;
    const std::unique_ptr<ibv_qp, decltype(destroy_qp)> qp(ibv_create_qp(device.domain().get(), &shape));
    if (!qp || !connect_to_itself(*qp, id) || !post_empty_write(*qp)) return std::nullopt;

    ibv_wc completion{};
    const std::uint64_t deadline = uv_hrtime() + trial_time_ns;
    int count = 0;
    while (count == 0 && uv_hrtime() < deadline) count = ibv_poll_cq(cq.get(), 1, &completion);
    if (count != 1 || completion.status != IBV_WC_SUCCESS) return std::nullopt;
    return completion.opcode;
}

bool reports_writes_as_messages(Device& device, rdma_cm_id& id) {
    if (!device.reports_writes_as_messages) {
        const std::optional<ibv_wc_opcode> opcode = try_write_with_immediate(device, id);
        device.reports_writes_as_messages =
            opcode ? opcode == IBV_WC_RECV : device.limits().vendor_id == intels_vendor_id;
    }
    return device.reports_writes_as_messages.value_or(false);
}

} // namespace

bool is_of_write(const ibv_wc& completion, Bytes receive, Bytes mark, Device& device, rdma_cm_id& id) {
    if (completion.byte_len > receive.size()) return true;
    const std::size_t size = std::min<std::size_t>(completion.byte_len, mark.size());
    if (!std::ranges::equal(receive.first(size), mark.first(size))) return false;
    // A message that is shorter than the mark may equal it by chance.
    const bool is_certain = size == mark.size() || completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
    return is_certain || (!device.is_iwarp() && reports_writes_as_messages(device, id));
}

} // namespace uvrdma::detail::verbs
