#include "endpoint/connection.hpp"
#include "transport/verbs/escape_hatch.hpp"

#include <uvrdma/verbs.hpp>

namespace uvrdma::verbs {

using detail::Internals;

Objects objects(const Endpoint& endpoint) {
    detail::Link& link = Internals::connection(endpoint).link();
    if (endpoint.transport() != Transport::verbs) {
        throw Error(std::errc::not_supported, "the endpoint is on the software transport, which has no verbs objects");
    }
    rdma_cm_id* id = detail::verbs::id_of(link);
    return {id, id->qp, id->qp->pd};
}

void post(const Endpoint& endpoint, const ibv_send_wr& request, Completion done) {
    Internals::connection(endpoint).post_foreign(detail::verbs::copy_request(request), done);
}

} // namespace uvrdma::verbs
