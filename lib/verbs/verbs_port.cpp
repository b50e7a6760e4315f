#include "verbs/verbs_port.hpp"

#include "support/errors.hpp"
#include "verbs/failures.hpp"

#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

constexpr std::chrono::milliseconds retry_time{500};
// The kernel's own limit for requests that have not been read.
constexpr int backlog = 1024;

bool has_iwarp_device() {
    ibv_device** devices = ibv_get_device_list(nullptr);
    bool found = false;
    for (ibv_device** device = devices; device && *device; ++device) {
        found = found || (*device)->transport_type == IBV_TRANSPORT_IWARP;
    }
    if (devices) ibv_free_device_list(devices);
    return found;
}

} // namespace

void VerbsIncoming::reject(Bytes private_data) {
    if (id_) rdma_reject(id_.get(), private_data.data(), static_cast<std::uint8_t>(private_data.size()));
    id_.reset();
}

VerbsPort::VerbsPort(Context& context, const PortSettings& settings, PortEvents& events)
    : context_(context), events_(events), address_(settings.address), options_(settings.options),
      retry_(context.loop(), [this] { try_again(); }) {
    listen();
    context_->on_removal[this] = [this] {
        const ibv_context* device = id_ ? id_.get()->verbs : nullptr;
        if (device && !has_device_node(device->device->dev_name))
            on_cm_event({RDMA_CM_EVENT_DEVICE_REMOVAL, 0, nullptr, 0, 0, {}});
    };
}

VerbsPort::~VerbsPort() {
    context_->on_removal.erase(this);
}

void VerbsPort::listen() {
    CmId id(context_->channel(), static_cast<CmHandler*>(this));
    id.set_flag(RDMA_OPTION_ID_AFONLY); // IPv4 and IPv6 have a port each, with the same number
    id.apply(options_);
    id.bind(address_);
    if (rdma_listen(id.get(), backlog) != 0) throw system_error(errno);
    address_ = address_.with_port(ntohs(rdma_get_src_port(id.get())));
    id_ = std::move(id);
}

bool VerbsPort::may_hold_tcp_port() const {
    const ibv_context* device = id_.get()->verbs;
    return device ? device->device->transport_type == IBV_TRANSPORT_IWARP : has_iwarp_device();
}

void VerbsPort::try_again() try { listen(); } catch (const Error&) {
    retry_.start(retry_time);
}

void VerbsPort::on_cm_event(const CmEvent& event) {
    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        return events_.on_incoming(std::make_unique<VerbsIncoming>(context_->channel(), event));
    }
    if (event.type != RDMA_CM_EVENT_DEVICE_REMOVAL && event.type != RDMA_CM_EVENT_ADDR_CHANGE) return;
    events_.on_trouble(in_context("waiting for " + address_.host() + " to return", describe_failure(event)));
    id_.reset();
    release_removed_devices();
    retry_.start(retry_time);
}

} // namespace uvrdma::detail::verbs
