#include "endpoint/operation_checks.hpp"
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

void on_immediate(const Endpoint& endpoint, Callback<void(const Immediate&)> heard) {
    using OnImmediate = detail::Receiver::OnImmediate;
    detail::Connection& connection = Internals::connection(endpoint);
    if (connection.protocol() != Protocol::plain || endpoint.transport() != Transport::verbs) {
        throw Error(std::errc::not_supported, "immediate data needs the plain protocol on the verbs transport");
    }
    if (!heard) {
        connection.receiver().hear_immediates(nullptr);
        return;
    }
    auto pass_on = [heard = std::move(heard)](const detail::Immediate& immediate) mutable {
        heard({immediate.value, immediate.is_of_write, immediate.size});
    };
    connection.receiver().hear_immediates(std::make_shared<OnImmediate>(std::move(pass_on)));
}

bool can_send_immediate(const Endpoint& endpoint) {
    return detail::can_send_immediate(Internals::connection(endpoint));
}

void send_with_immediate(const Endpoint& endpoint, Payload message, std::uint32_t immediate, Completion done) {
    detail::start_with_immediate(Internals::connection(endpoint), nullptr, message, immediate, done);
}

void write_with_immediate(const Endpoint& endpoint, const RemoteKey& target, Payload data, std::uint32_t immediate,
                          Completion done) {
    detail::start_with_immediate(Internals::connection(endpoint), &target, data, immediate, done);
}

} // namespace uvrdma::verbs
