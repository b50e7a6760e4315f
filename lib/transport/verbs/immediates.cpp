#include "transport/verbs/immediates.hpp"

#include "transport/verbs/trial_pair.hpp"

#include <algorithm>

namespace uvrdma::detail::verbs {
namespace {

constexpr std::uint32_t intels_vendor_id = 0x8086;

/// The opcode with which the device reports a write that it makes to itself, if that can be found out.
std::optional<ibv_wc_opcode> try_write_with_immediate(Device& device, rdma_cm_id& id) {
    TrialPair pair(device, id);
    ibv_send_wr write{};
    write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    write.wr.rdma.rkey = rkey_of_nothing;
    if (!pair.post_empty_receive()) return std::nullopt;
    const std::optional<ibv_wc> completion = pair.run(write);
    if (!completion || completion->status != IBV_WC_SUCCESS) return std::nullopt;
    return completion->opcode;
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
