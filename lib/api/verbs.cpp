#include "endpoint/start_operation.hpp"
#include "transport/verbs/escape_hatch.hpp"

#include <uvrdma/verbs.hpp>

namespace uvrdma::verbs {

using detail::Internals;

Objects objects(const Endpoint& endpoint) {
    rdma_cm_id* id = detail::verbs::id_of(Internals::connection(endpoint).link(), endpoint.transport());
    return {id, id->qp, id->qp->pd};
}

void post(const Endpoint& endpoint, const ibv_send_wr& request, Completion done) {
    detail::Connection& connection = Internals::connection(endpoint);
    detail::start_foreign(connection, Transport::verbs, detail::verbs::copy_request(request), done);
}

} // namespace uvrdma::verbs
