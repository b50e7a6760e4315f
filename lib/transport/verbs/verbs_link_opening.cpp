#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "transport/verbs/escape_hatch.hpp"
#include "transport/verbs/failures.hpp"
#include "transport/verbs/handshake.hpp"
#include "transport/verbs/verbs_link.hpp"

#include <algorithm>
#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

using namespace std::chrono_literals;
using Finding = HostProbes::Finding;

int as_cm_timeout(std::chrono::milliseconds timeout) {
    return static_cast<int>(std::min<std::int64_t>(timeout.count(), INT32_MAX / 2));
}

/// The interval is short enough for all probes to fit the half of `timeout` that the first of several attempts gets.
std::chrono::milliseconds probe_interval(std::chrono::milliseconds timeout) {
    return std::clamp<std::chrono::milliseconds>(timeout / 32, 10ms, 200ms);
}

std::size_t max_message_size(const rdma_cm_id& id) {
    const std::optional<ibv_port_attr> port = query_port(id);
    constexpr std::size_t assumed_size = 1024 * mebibyte;
    const bool is_reported = port && port->max_msg_sz != 0;
    return std::min<std::size_t>(is_reported ? port->max_msg_sz : assumed_size, INT32_MAX);
}

} // namespace

VerbsLink::VerbsLink(Context& context, const LinkSettings& settings, LinkEvents& events)
    : Pollable(context.loop()), context_(&context), loop_(context.loop()), events_(events), plan_(settings.receives),
      opening_(std::make_unique<Opening>()), is_framed_(settings.options.protocol == Protocol::framed) {
    opening_->make_private_data = settings.make_private_data;
    opening_->is_isolated = settings.is_isolated;
    opening_->timeout = settings.options.timeout;
    opening_->may_fall_back = settings.options.transport == Transport::automatic;
    facts_.max_head = small_chunk_size;
    facts_.pins_memory = true;
}

LinkPtr VerbsLink::connect(Context& context, const Address& peer, const std::optional<Address>& source,
                           const LinkSettings& settings, LinkEvents& events) {
    peer.check_scope();
    auto* link = new VerbsLink(context, settings, events);
    LinkPtr owner(link);
    Opening& opening = *link->opening_;
    opening.path = {peer, source};
    if (opening.may_fall_back && context.probes().finding(*opening.path) == Finding::silent) throw silent_host_error();
    link->id_ = CmId(context.channel(), static_cast<CmHandler*>(link));
    link->id_.apply(settings.options);
    if (source) link->id_.bind(*source);
    if (rdma_resolve_addr(link->id(), nullptr, Address(peer).get(), as_cm_timeout(opening.timeout)) != 0) {
        throw describe_failure(CmEvent{RDMA_CM_EVENT_ADDR_ERROR, -errno, nullptr, 0, 0, {}});
    }
    return owner;
}

LinkPtr VerbsLink::accept(Context& context, CmId& id, const CmEvent& event, const LinkSettings& settings,
                          LinkEvents& events) {
    auto* link = new VerbsLink(context, settings, events);
    LinkPtr owner(link);
    link->state_ = State::accepting;
    id.move_to(context.channel());
    id.apply(settings.options);
    link->create_queues(id);
    link->opening_->private_data = settings.make_private_data(link->facts_);
    const rdma_conn_param parameters = reply_parameters(*link->device_, link->opening_->private_data, event);
    link->opening_->read_depth = parameters.initiator_depth;
    link->facts_.must_receive_first = link->is_iwarp_;
    if (!link->is_iwarp_) accept_request(id.get(), parameters, settings.options.traffic_class);
    link->id_ = std::move(id);
    link->id_.set_handler(link);
    if (link->is_iwarp_) link->hand_to_pool(rdma_accept, parameters);
    return owner;
}

void VerbsLink::create_queues(const CmId& id) {
    device_ = context_->device_of(id);
    device_->add(*this);
    facts_.local = scoped_local_address(context_->channel(), id);
    facts_.device = device_->name();
    is_iwarp_ = device_->is_iwarp();
    facts_.has_device = true;
    facts_.reads_need_remote_write = is_iwarp_;
    facts_.reads_outlast_keys = device_->is_siw();
    facts_.host_may_reject = !is_iwarp_;
    facts_.sends_immediates = !is_iwarp_; // a few iWARP devices do too, but verbs has no way to ask
    facts_.has_atomics = device_->domain().has_atomics;
    if (is_iwarp_ && is_framed_) facts_.landmark = device_->landmark();
    facts_.max_transfer = max_message_size(*id.get());
    const std::size_t send_pieces = is_framed_ ? SendQueue::most_pieces(*device_) : max_foreign_pieces;
    const ProtectionDomain& domain = opening_->is_isolated ? device_->empty_domain() : device_->domain();
    queues_.emplace(*device_, domain, id.get(), static_cast<DeviceUser&>(*this), plan_.count, plan_.max_count,
                    send_pieces);
    // The receives are posted before the handshake, since on iWARP a message that finds no receive is fatal.
    receives_.emplace(*device_, plan_.size);
    receives_->post_first(queues_->get(), plan_.count);
    sends_.emplace(*device_, *queues_, events_, !is_framed_);
    if (const int error = queues_->arm()) throw system_error(error, "ibv_req_notify_cq");
}

void VerbsLink::request(std::string private_data) {
    opening_->private_data = std::move(private_data);
    rdma_conn_param parameters = request_parameters(*device_, opening_->private_data);
    opening_->read_depth = parameters.initiator_depth;
    if (is_iwarp_) {
        hand_to_pool(rdma_connect, parameters);
        return;
    }
    if (rdma_connect(id(), &parameters) != 0) throw system_error(errno);
    opening_->probe_timer = std::make_unique<Timer>(loop_, [this] { watch_for_silence(); });
    opening_->probe_timer->start(probe_interval(opening_->timeout));
}

void VerbsLink::watch_for_silence() {
    HostProbes& probes = context_->probes();
    opening_->has_reached_peer = has_reached_peer();
    if (state_ != State::connecting || opening_->has_reached_peer) return;
    if (opening_->may_fall_back && probes.finding(*opening_->path) == Finding::silent) {
        end(silent_host_error());
        return;
    }
    probes.probe(*opening_->path, probe_interval(opening_->timeout));
    opening_->probe_timer->start(probe_interval(opening_->timeout));
}

bool VerbsLink::has_reached_peer() const {
    if (!opening_ || opening_->has_reached_peer) return true;
    return opening_->probe_timer && context_->probes().finding(*opening_->path) == Finding::answers;
}

// An iWARP driver may wait for the peer inside the call: for TCP's handshake, or for the client's first packet.
void VerbsLink::hand_to_pool(int (*call)(rdma_cm_id*, rdma_conn_param*), rdma_conn_param parameters) {
    id_.call_in_pool(
        loop_, [call, parameters](rdma_cm_id* id) mutable { return call(id, &parameters); },
        [this](int error) { on_return_from_pool(error); });
    is_in_pool_ = true;
}

void VerbsLink::on_return_from_pool(int error) {
    is_in_pool_ = false;
    const bool is_connector = opening_->path.has_value();
    awaits_iwarp_reply_ = error == 0 && is_connector;
    opening_->has_reached_peer = awaits_iwarp_reply_;
    if (!context_) {
        delete_after_handshake();
        return;
    }
    if (error != 0) {
        end(is_connector ? describe_failed_connect(error) : system_error(error, "rdma_accept"));
        return;
    }
    for (const CmEvent& event : std::exchange(opening_->early_events, {})) on_cm_event(event);
}

void VerbsLink::on_cm_event(const CmEvent& event) try {
    if (is_in_pool_) {
        opening_->early_events.push_back(event);
        return;
    }
    awaits_iwarp_reply_ = false;
    if (state_ != State::ended) handle_cm_event(event);
} catch (const Error& error) {
    end(error);
} catch (const std::bad_alloc&) {
    end(no_memory());
}

void VerbsLink::handle_cm_event(const CmEvent& event) {
    switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma_resolve_route(id(), as_cm_timeout(opening_->timeout)) != 0) {
            throw system_error(errno, "resolving the route");
        }
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        create_queues(id_);
        if (opening_->make_private_data) {
            request(opening_->make_private_data(facts_));
        } else {
            events_.on_ready_to_request();
        }
        break;
    case RDMA_CM_EVENT_ESTABLISHED: establish(event); break;
    case RDMA_CM_EVENT_TIMEWAIT_EXIT: break;
    case RDMA_CM_EVENT_DISCONNECTED:
        was_disconnected_ = true;
        end_after_cm_event();
        break;
    default: on_cm_failure(event);
    }
}

void VerbsLink::on_cm_failure(const CmEvent& event) {
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL && device_) {
        device_->end_as_lost();
    } else if (state_ == State::connecting && is_rejection(event, is_framed_)) {
        state_ = State::ended;
        events_.on_rejected(as_bytes(event.private_data));
    } else {
        note_failure(describe_failure(event));
        end_after_cm_event();
    }
}

void VerbsLink::end_after_cm_event() {
    if (state_ < State::open) {
        end(failure_);
    } else {
        drain_and_end();
    }
}

void VerbsLink::establish(const CmEvent& event) {
    if (!opening_) return;
    const std::unique_ptr<Opening> opening = std::move(opening_);
    const bool is_connector = opening->path.has_value();
    if (is_connector && !is_iwarp_) {
        context_->probes().note_answer(*opening->path);
        shorten_receiver_not_ready_wait(queues_->get());
    }
    if (is_connector && is_iwarp_) nudger_.expect_deaf_peer();
    facts_.peer = id_.peer_address().scoped_like(facts_.local);
    facts_.max_reads = settled_read_depth(*device_, *queues_, opening->read_depth, event, is_connector, is_framed_);
    state_ = State::open;
    events_.on_established(is_connector ? as_bytes(event.private_data) : Bytes());
    loop_.poll_again(*this); // completions can come before this event
}

} // namespace uvrdma::detail::verbs
