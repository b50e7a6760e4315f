#include "transport/verbs/opening.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "transport/verbs/failures.hpp"
#include "transport/verbs/handshake.hpp"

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

Opening::Opening(Context& context, const LinkSettings& settings, Owner& owner, CmId& id, LinkFacts& facts)
    : context_(context), loop_(context.loop()), owner_(owner), id_(id), facts_(facts),
      make_private_data_(settings.make_private_data), timeout_(settings.options.timeout),
      is_framed_(settings.options.protocol == Protocol::framed), is_keyless_(settings.is_keyless),
      awaits_request_(settings.awaits_request), may_fall_back_(settings.options.transport == Transport::automatic),
      is_for_move_(settings.is_for_move) {}

void Opening::connect(const Address& peer, const std::optional<Address>& source, const Options& options) {
    peer.check_scope();
    path_ = {peer, source};
    if (may_fall_back_ && context_.probes().finding(*path_) == Finding::silent) throw silent_host_error();
    id_ = CmId(context_.channel(), &owner_);
    id_.apply(options);
    if (source) id_.bind(*source);
    resolve_address();
}

// Linux can overlook an ARP reply that comes at once, and then finds it only when the time is up. So each try is short.
void Opening::resolve_address() {
    const auto time = std::clamp<std::chrono::milliseconds>(resolving_time_, 10ms, 500ms);
    resolving_time_ += time;
    if (rdma_resolve_addr(id_.get(), nullptr, path_.value().peer.get(), as_cm_timeout(time)) != 0) {
        throw describe_failure(CmEvent{RDMA_CM_EVENT_ADDR_ERROR, -errno, nullptr, 0, 0, {}});
    }
}

void Opening::accept(CmId& request_id, const CmEvent& request, const Options& options) {
    request_id.move_to(context_.channel());
    request_id.apply(options);
    prepare_device(request_id);
    private_data_ = make_private_data_(facts_);
    const rdma_conn_param parameters = reply_parameters(*device_, private_data_, request);
    read_depth_ = parameters.initiator_depth;
    facts_.must_receive_first = device_->is_iwarp();
    if (!device_->is_iwarp()) accept_request(request_id.get(), parameters, options.traffic_class);
    id_ = std::move(request_id);
    id_.set_handler(&owner_);
    if (!device_->is_iwarp()) return;
    const Error error = failure_of([&] { hand_to_pool(rdma_accept, parameters); });
    if (!error) return;
    // The caller needs the id to turn the client away.
    id_.set_handler(nullptr);
    request_id = std::move(id_);
    throw Error(error);
}

void Opening::prepare_device(const CmId& id) {
    const std::shared_ptr<Device> device = context_.device_of(id);
    const bool is_iwarp = device->is_iwarp();
    facts_.local = scoped_local_address(context_.channel(), id);
    facts_.device = device->name();
    facts_.has_device = true;
    facts_.host_may_reject = !is_iwarp;
    facts_.sends_immediates = !is_iwarp; // a few iWARP devices do too, but verbs has no way to ask
    facts_.has_atomics = device->domain().has_atomics;
    if (is_iwarp && is_framed_ && !is_keyless_) facts_.landmark = device->landmark();
    facts_.max_transfer = max_message_size(*id.get());
    queues_ = &owner_.create_queues(device, id, is_keyless_);
    device_ = device.get();
}

// An iWARP driver whose socket was given the very port that it calls would connect to itself.
void Opening::refuse_own_port() const {
    if (!calls_itself(facts_.local, id_.peer_address())) return;
    throw Error(std::errc::address_in_use, "the port to call from is the one that is called");
}

void Opening::knock_and_request() {
    knock_ = std::make_unique<Knock>(loop_, facts_.local, id_.peer_address(), [this](int, int) {
        knock_.reset();
        if (owner_.has_ended()) return;
        if (const Error error = failure_of([this] { request(); })) owner_.end(error);
    });
}

void Opening::request() {
    private_data_ = make_private_data_(facts_);
    rdma_conn_param parameters = request_parameters(*device_, private_data_);
    read_depth_ = parameters.initiator_depth;
    if (device_->is_iwarp()) {
        hand_to_pool(rdma_connect, parameters);
        return;
    }
    if (rdma_connect(id_.get(), &parameters) != 0) throw system_error(errno);
    probe_timer_ = std::make_unique<Timer>(loop_, [this] { watch_for_silence(); });
    probe_timer_->start(probe_interval(timeout_));
}

void Opening::watch_for_silence() {
    HostProbes& probes = context_.probes();
    has_reached_peer_ = has_reached_peer();
    if (owner_.has_ended() || has_reached_peer_) return;
    if (may_fall_back_ && probes.finding(*path_) == Finding::silent) {
        owner_.end(silent_host_error());
        return;
    }
    probes.probe(*path_, probe_interval(timeout_));
    probe_timer_->start(probe_interval(timeout_));
}

bool Opening::has_reached_peer() const {
    return has_reached_peer_ || (probe_timer_ && context_.probes().finding(*path_) == Finding::answers);
}

// An iWARP driver may wait for the peer inside the call: for TCP's handshake, or for the client's first packet.
void Opening::hand_to_pool(int (*call)(rdma_cm_id*, rdma_conn_param*), rdma_conn_param parameters) {
    id_.call_in_pool(
        loop_, [call, parameters](rdma_cm_id* id) mutable { return call(id, &parameters); },
        [this](int error) { on_return_from_pool(error); });
    is_in_pool_ = true;
}

void Opening::on_return_from_pool(int error) {
    is_in_pool_ = false;
    awaits_iwarp_reply_ = error == 0 && is_connector();
    has_reached_peer_ = awaits_iwarp_reply_;
    if (is_abandoned_) {
        release_id();
        return;
    }
    if (error != 0) {
        owner_.end(is_connector() ? describe_failed_connect(error) : system_error(error, "rdma_accept"));
        return;
    }
    Owner& owner = owner_; // it destroys this opening when the link is established
    for (const CmEvent& event : std::exchange(early_events_, {})) owner.on_cm_event(event);
}

bool Opening::holds_back(const CmEvent& event) {
    if (is_in_pool_) {
        early_events_.push_back(event);
        return true;
    }
    awaits_iwarp_reply_ = false;
    return false;
}

Opening::Progress Opening::advance(const CmEvent& event) {
    switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma_resolve_route(id_.get(), as_cm_timeout(timeout_)) != 0) {
            throw system_error(errno, "resolving the route");
        }
        return Progress::under_way;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        prepare_device(id_);
        refuse_own_port();
        if (awaits_request_) return Progress::awaits_request;
        if (is_for_move_ && device_->is_siw()) {
            knock_and_request();
        } else {
            request();
        }
        return Progress::under_way;
    case RDMA_CM_EVENT_ADDR_ERROR:
        if (event.status != -ETIMEDOUT || resolving_time_ >= timeout_) throw describe_failure(event);
        resolve_address();
        return Progress::under_way;
    case RDMA_CM_EVENT_ESTABLISHED: return Progress::established;
    case RDMA_CM_EVENT_TIMEWAIT_EXIT: return Progress::under_way;
    case RDMA_CM_EVENT_DISCONNECTED: return Progress::disconnected;
    default:
        if (is_connector() && is_rejection(event, private_data_, is_framed_)) return Progress::rejected;
        throw describe_failure(event);
    }
}

void Opening::finish(const CmEvent& established) {
    if (is_connector() && !device_->is_iwarp()) {
        context_.probes().note_answer(*path_);
        shorten_receiver_not_ready_wait(queues_->get());
    }
    facts_.peer = id_.peer_address().scoped_like(facts_.local);
    facts_.max_reads = settled_read_depth(*device_, *queues_, read_depth_, established, is_connector(), is_framed_);
}

void Opening::abandon() noexcept {
    knock_.reset();
    probe_timer_.reset();
    is_abandoned_ = true;
    // A thread that is inside the handshake needs the id. No work has been posted then.
    if (!is_in_pool_) release_id();
}

void Opening::release_id() {
    if (!awaits_iwarp_reply_) {
        owner_.on_id_released();
        return;
    }
    // Linux makes every step of the teardown wait for the reply, or for its own timeout.
    const auto on_disconnected = [this](int /*error*/) { owner_.on_id_released(); };
    const Error lack_of_memory = failure_of([&] { id_.call_in_pool(loop_, rdma_disconnect, on_disconnected); });
    if (lack_of_memory) owner_.on_id_released();
}

} // namespace uvrdma::detail::verbs
