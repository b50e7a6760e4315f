#include "transport/verbs/verbs_port.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "transport/verbs/device_faults.hpp"
#include "transport/verbs/fabric.hpp"
#include "transport/verbs/failures.hpp"
#include "transport/verbs/handshake.hpp"
#include "transport/verbs/verbs_link.hpp"

#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

constexpr std::chrono::milliseconds retry_time{500};
// This is the kernel's own limit for requests that have not been read.
constexpr int backlog = 1024;

} // namespace

VerbsIncoming::VerbsIncoming(CmId id, CmEvent request)
    : id_(std::move(id)), request_(std::move(request)), peer_(id_.peer_address()) {}

Error VerbsIncoming::obstacle() const {
    return check_path_mtu(*id_.get());
}

KeyHolder VerbsIncoming::key_holder(Fabric& fabric) {
    return {context_of(fabric).device_of(id_)->domain(), 0};
}

LinkPtr VerbsIncoming::accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) {
    return VerbsLink::accept(context_of(fabric), id_, request_, settings, events);
}

void VerbsIncoming::reject(Bytes private_data) {
    if (id_) id_.reject(private_data);
    id_.reset();
}

VerbsPort::VerbsPort(Context& context, const PortSettings& settings, PortEvents& events)
    : context_(context), events_(events), address_(settings.address), options_(settings.options),
      free_tcp_port_(settings.free_tcp_port), check_timer_(context.loop(), [this] { check_listening(); }) {
    listen();
    context_.on_removal[this] = [this] { check_for_removed_device(); };
    check_timer_.start({}); // a daemon forks or drops root between `listen` and `uv_run`
}

VerbsPort::~VerbsPort() {
    context_.on_removal.erase(this);
}

void VerbsPort::listen() {
    CmId id(context_.channel(), static_cast<CmHandler*>(this));
    id.set_flag(RDMA_OPTION_ID_AFONLY); // IPv4 and IPv6 have a port each, with the same number
    id.apply(options_);
    id.bind(address_);
    int error = rdma_listen(id.get(), backlog) == 0 ? 0 : errno;
    if (error == EADDRINUSE && free_tcp_port_) {
        free_tcp_port_();
        error = rdma_listen(id.get(), backlog) == 0 ? 0 : errno;
    }
    if (error != 0) throw system_error(error);
    address_ = address_.with_port(ntohs(rdma_get_src_port(id.get())));
    id_ = std::move(id);
}

void VerbsPort::check_listening() try {
    context_.channel()->follow_process();
    if (!id_) listen();
} catch (const Error&) {
    check_timer_.start(retry_time);
}

// The kernel tells nothing if the hardware address stays the same, so a trial shows where the address is.
void VerbsPort::follow_address(bool has_other_interface) {
    if (!id_ || !id_.get()->verbs) return;
    bool has_moved = false;
    failure_of([&] {
        CmId trial(context_.channel(), static_cast<CmHandler*>(nullptr));
        trial.bind(address_.with_port(0));
        has_moved = id_ && (trial.get()->verbs != id_.get()->verbs || trial.get()->port_num != id_.get()->port_num);
    });
    if (has_moved || has_other_interface) id_.reset();
    if (!id_) check_listening();
}

void VerbsPort::check_for_removed_device() {
    ibv_context* device = id_ ? id_.get()->verbs : nullptr;
    if (!device || has_device_node(device->device->dev_name)) return;
    DeviceHandle::release_if_last_device(device);
    on_cm_event({RDMA_CM_EVENT_DEVICE_REMOVAL, 0, nullptr, 0, 0, {}});
}

void VerbsPort::on_cm_event(const CmEvent& event) {
    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        // The id gets its owner first, so that the client is turned away if memory runs out.
        CmId id(context_.channel(), event.id);
        events_.on_incoming(std::make_unique<VerbsIncoming>(std::move(id), event));
        return;
    }
    if (event.type != RDMA_CM_EVENT_DEVICE_REMOVAL && event.type != RDMA_CM_EVENT_ADDR_CHANGE) return;
    on_id_lost(describe_failure(event));
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) release_removed_devices();
}

void VerbsPort::on_id_lost(const Error& why) {
    events_.on_trouble(
        or_no_memory([&] { return in_context("not serving " + address_.host() + " on verbs for now", why); }));
    id_.reset();
    check_timer_.start(retry_time);
}

void VerbsPort::on_requests_lost() {
    events_.on_trouble({std::errc::connection_aborted, "the process has forked or changed its user, and clients that "
                                                       "were calling on verbs just then were turned away"});
}

} // namespace uvrdma::detail::verbs
