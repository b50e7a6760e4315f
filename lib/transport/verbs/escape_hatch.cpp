#include "transport/verbs/escape_hatch.hpp"

#include "base/errors.hpp"
#include "transport/verbs/verbs_link.hpp"

#include <algorithm>

namespace uvrdma::detail::verbs {

rdma_cm_id* id_of(Link& link, Transport transport) {
    if (transport != Transport::verbs) {
        throw Error(std::errc::not_supported, std::string("the endpoint is on the ") + to_string(transport) +
                                                  " transport, which has no verbs objects");
    }
    return static_cast<VerbsLink&>(link).id();
}

BlockPtr copy_request(const ibv_send_wr& request) {
    if (request.next) throw Error(std::errc::invalid_argument, "post takes one work request, not a chain");
    const bool lacks_its_list = request.num_sge != 0 && request.sg_list == nullptr;
    if (request.num_sge < 0 || request.num_sge > max_foreign_pieces || lacks_its_list) {
        throw Error(std::errc::invalid_argument, "post takes a work request with a list of 0 to " +
                                                     std::to_string(max_foreign_pieces) + " scatter entries");
    }
    // A driver may look at the first entry even of an empty list.
    const std::size_t size = sizeof(ibv_send_wr) + max_foreign_pieces * sizeof(ibv_sge);
    BlockPtr block = make_block(size);
    if (!block) throw out_of_memory(size);
    auto* copy = new (block->data()) ibv_send_wr(request);
    copy->sg_list = (new (copy + 1) std::array<ibv_sge, max_foreign_pieces>())->data();
    std::copy_n(request.sg_list, request.num_sge, copy->sg_list);
    return block;
}

Error check_pieces(Bytes body, const ibv_device_attr& limits, std::uint32_t send_pieces) {
    const auto& request = *std::launder(reinterpret_cast<const ibv_send_wr*>(body.data()));
    const bool is_read = request.opcode == IBV_WR_RDMA_READ;
    const int most_in_any = static_cast<int>(send_pieces);
    const int most = is_read ? std::clamp(limits.max_sge_rd, 1, most_in_any) : most_in_any;
    if (request.num_sge <= most) return {};
    return {std::errc::invalid_argument, "the request has " + std::to_string(request.num_sge) +
                                             " scatter entries, and the device takes " + std::to_string(most) +
                                             (is_read ? " in a read" : "")};
}

} // namespace uvrdma::detail::verbs
