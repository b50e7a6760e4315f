#include "transport/verbs/escape_hatch.hpp"

#include "base/errors.hpp"
#include "transport/verbs/verbs_link.hpp"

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
    const bool has_one_entry = request.num_sge == 1 && request.sg_list != nullptr;
    if (request.num_sge != 0 && !has_one_entry) {
        throw Error(std::errc::invalid_argument, "post takes a work request with at most one scatter entry");
    }
    BlockPtr block = make_block(sizeof(ibv_send_wr) + sizeof(ibv_sge));
    if (!block) throw out_of_memory(sizeof(ibv_send_wr));
    auto* copy = new (block->data()) ibv_send_wr(request);
    copy->sg_list = new (copy + 1) ibv_sge(has_one_entry ? *request.sg_list : ibv_sge{});
    return block;
}

} // namespace uvrdma::detail::verbs
