#include "support/errors.hpp"
#include "verbs/failures.hpp"
#include "verbs/verbs_link.hpp"

#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

constexpr int wanted_read_depth = 64;
constexpr std::uint8_t most_retries = 7; // for a missing receive, it means for ever

int as_cm_timeout(std::chrono::milliseconds timeout) {
    return static_cast<int>(std::min<std::int64_t>(timeout.count(), INT32_MAX / 2));
}

std::size_t max_message_size(const rdma_cm_id& id) {
    ibv_port_attr port{};
    const bool is_known = ibv_query_port(id.verbs, id.port_num, &port) == 0 && port.max_msg_sz != 0;
    return std::min<std::size_t>(is_known ? port.max_msg_sz : 1024 * mebibyte, INT32_MAX);
}

} // namespace

VerbsLink::VerbsLink(Context& context, const LinkSettings& settings, LinkEvents& events)
    : context_(std::in_place, context), loop_(context.loop()), events_(events), plan_(settings.receives),
      private_data_(as_string(settings.private_data)), timeout_(settings.options.timeout),
      is_framed_(settings.options.protocol == Protocol::framed) {
    facts_.max_head = small_chunk_size;
    facts_.pins_memory = true;
}

LinkPtr VerbsLink::connect(Context& context, const Address& peer, const std::optional<Address>& source,
                           const LinkSettings& settings, LinkEvents& events) {
    auto* link = new VerbsLink(context, settings, events);
    LinkPtr owner(link);
    link->id_ = CmId(context.channel(), static_cast<CmHandler*>(link));
    link->id_.apply(settings.options);
    if (source) link->id_.bind(*source);
    if (rdma_resolve_addr(link->id(), nullptr, Address(peer).get(), as_cm_timeout(link->timeout_)) != 0) {
        throw describe_failure(CmEvent{RDMA_CM_EVENT_ADDR_ERROR, -errno, nullptr, 0, 0, {}});
    }
    return owner;
}

LinkPtr VerbsLink::accept(Context& context, CmId& id, const CmEvent& request, const LinkSettings& settings,
                          LinkEvents& events) {
    auto* link = new VerbsLink(context, settings, events);
    LinkPtr owner(link);
    link->state_ = State::accepting;
    id.move_to(context.channel());
    id.apply(settings.options);
    link->create_queues(id);
    rdma_conn_param parameters = link->handshake_parameters();
    parameters.responder_resources = std::min(parameters.responder_resources, request.responder_resources);
    parameters.initiator_depth = std::min(parameters.initiator_depth, request.initiator_depth);
    if (rdma_accept(id.get(), &parameters) != 0) throw system_error(errno, "rdma_accept");
    link->facts_.must_hear_first = link->facts_.is_iwarp;
    link->id_ = std::move(id);
    link->id_.set_handler(link);
    return owner;
}

void VerbsLink::create_queues(const CmId& id) {
    device_ = (*context_)->device_of(id);
    device_->add(*this);
    facts_.device = device_->name();
    facts_.is_iwarp = device_->is_iwarp();
    facts_.has_atomics = device_->domain().has_atomics;
    if (facts_.is_iwarp && is_framed_) facts_.landmark = device_->landmark();
    facts_.max_transfer = max_message_size(*id.get());
    queues_.emplace(*device_, id.get(), static_cast<DeviceUser&>(*this), plan_.count, plan_.max_count);
    // Before the handshake, since on iWARP a message that finds no receive is fatal.
    receives_.emplace(*device_, plan_.size).add(queues_->get(), plan_.count, Need::essential);
    sends_.emplace(*device_, *queues_, events_, !is_framed_);
    if (const int error = queues_->arm()) throw system_error(error, "ibv_req_notify_cq");
}

rdma_conn_param VerbsLink::handshake_parameters() const {
    rdma_conn_param parameters{};
    parameters.private_data = private_data_.empty() ? nullptr : private_data_.data();
    parameters.private_data_len = static_cast<std::uint8_t>(private_data_.size());
    parameters.responder_resources =
        static_cast<std::uint8_t>(std::min(wanted_read_depth, device_->limits().max_qp_rd_atom));
    parameters.initiator_depth =
        static_cast<std::uint8_t>(std::min(wanted_read_depth, device_->limits().max_qp_init_rd_atom));
    parameters.retry_count = parameters.rnr_retry_count = most_retries;
    return parameters;
}

void VerbsLink::send_request() {
    auto request = [id = id(), parameters = handshake_parameters()]() mutable {
        return rdma_connect(id, &parameters) == 0 ? 0 : errno;
    };
    if (!facts_.is_iwarp) return on_request_sent(request());
    // siw makes the TCP connection inside the call.
    in_pool_ = true;
    const auto error = std::make_shared<int>(0);
    run_in_pool(
        loop_, [request, error]() mutable { *error = request(); }, [this, error] { on_request_sent(*error); });
}

void VerbsLink::on_request_sent(int error) {
    in_pool_ = false;
    awaits_iwarp_reply_ = error == 0 && facts_.is_iwarp;
    if (!context_) return dispose();
    if (error != 0) return end(system_error(error));
    for (const CmEvent& event : std::exchange(early_events_, {})) on_cm_event(event);
}

void VerbsLink::on_cm_event(const CmEvent& event) try {
    if (in_pool_) return early_events_.push_back(event);
    awaits_iwarp_reply_ = false;
    if (state_ != State::ended) handle(event);
} catch (const Error& error) {
    end(error);
}

void VerbsLink::handle(const CmEvent& event) {
    switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma_resolve_route(id(), as_cm_timeout(timeout_)) != 0) throw system_error(errno, "resolving the route");
        return;
    case RDMA_CM_EVENT_ROUTE_RESOLVED: create_queues(id_); return send_request();
    case RDMA_CM_EVENT_ESTABLISHED:
        return establish(state_ == State::connecting ? as_bytes(event.private_data) : Bytes());
    case RDMA_CM_EVENT_TIMEWAIT_EXIT: return;
    case RDMA_CM_EVENT_DISCONNECTED: was_disconnected_ = true; break;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
        if (device_) return device_->lose();
        [[fallthrough]];
    default:
        if (state_ == State::connecting && is_rejection(event)) {
            state_ = State::ended;
            return events_.on_rejected(as_bytes(event.private_data));
        }
        note_failure(describe_failure(event));
    }
    state_ < State::open ? end(failure_) : finish();
}

void VerbsLink::establish(Bytes private_data) {
    facts_.local = id_.local_address();
    facts_.peer = id_.peer_address();
    facts_.max_reads = queues_->max_outstanding_reads();
    state_ = State::open;
    events_.on_established(private_data);
    loop_.revisit(*this); // completions can come before this event
}

} // namespace uvrdma::detail::verbs
