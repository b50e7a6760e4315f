#include "verbs/cm.hpp"

#include "support/errors.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <unistd.h>

namespace uvrdma::detail::verbs {
namespace {

template <class Value> void set_option(rdma_cm_id* id, int option, Value value, const char* name) {
    if (rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof value) != 0) throw system_error(errno, name);
}

/// The least n for which 4.096 us * 2^n is at least `timeout`. 0 would mean never.
std::uint8_t ack_timeout_exponent(std::chrono::microseconds timeout) {
    const auto microseconds = std::min<std::uint64_t>(static_cast<std::uint64_t>(timeout.count()), UINT64_MAX / 2000);
    const std::uint64_t units = (microseconds * 1000 + 4095) / 4096;
    return static_cast<std::uint8_t>(std::clamp<std::uint64_t>(std::bit_width(units - 1), 1, 31));
}

} // namespace

CmChannel open_cm_channel() {
    if (rdma_event_channel* channel = rdma_create_event_channel()) return {channel, rdma_destroy_event_channel};
    if (errno == EMFILE || errno == ENFILE) throw system_error(errno, "rdma_create_event_channel");
    throw Error(std::errc::no_such_device, errno == EACCES
                                               ? "no permission to open /dev/infiniband/rdma_cm"
                                               : "this machine has no RDMA device (\"rdma link\" lists them)");
}

bool dispatch_cm_event(rdma_event_channel& channel) {
    rdma_cm_event* raw = nullptr;
    if (rdma_get_cm_event(&channel, &raw) != 0) return false;
    const rdma_conn_param& parameters = raw->param.conn;
    CmEvent event{raw->event, raw->status, raw->id, parameters.responder_resources, parameters.initiator_depth, {}};
    if (event.type == RDMA_CM_EVENT_MULTICAST_JOIN) event.datagram = raw->param.ud;
    if (parameters.private_data) {
        event.private_data.assign(static_cast<const char*>(parameters.private_data), parameters.private_data_len);
    }
    auto* handler = static_cast<CmHandler*>(raw->id->context); // a request inherits its listener's
    rdma_ack_cm_event(raw);
    if (handler) handler->on_cm_event(event);
    return true;
}

CmId::CmId(CmChannel channel, CmHandler* handler, rdma_port_space space) : channel_(std::move(channel)) {
    rdma_cm_id* id = nullptr;
    if (rdma_create_id(channel_.get(), &id, handler, space) != 0) throw system_error(errno, "rdma_create_id");
    id_.reset(id);
}

CmId::CmId(CmChannel channel, rdma_cm_id* id) : channel_(std::move(channel)), id_(id) {
    set_handler(nullptr);
}

void CmId::reset() {
    id_.reset();
    channel_.reset();
}

void CmId::move_to(CmChannel channel) {
    if (channel == channel_) return;
    if (rdma_migrate_id(get(), channel.get()) != 0) throw system_error(errno, "rdma_migrate_id");
    channel_ = std::move(channel);
}

void CmId::bind(Address address) {
    if (rdma_bind_addr(get(), address.get()) == 0) return;
    // Linux gives this for an address that is not there, and also for a port that clashes with a wildcard.
    if (errno == EADDRNOTAVAIL && address.port() != 0) {
        CmId(channel_, static_cast<CmHandler*>(nullptr)).bind(address.with_port(0));
        throw system_error(EADDRINUSE);
    }
    if (errno == ENODEV || errno == EADDRNOTAVAIL) {
        throw Error(std::errc::no_such_device, "no RDMA device has the address " + address.host());
    }
    throw system_error(errno);
}

void CmId::apply(const Options& options) {
    if (options.traffic_class)
        set_option(get(), RDMA_OPTION_ID_TOS, *options.traffic_class, "setting the traffic class");
    if (options.ack_timeout) {
        set_option(get(), RDMA_OPTION_ID_ACK_TIMEOUT, ack_timeout_exponent(*options.ack_timeout),
                   "setting the ACK timeout");
    }
}

void CmId::set_flag(int option) {
    set_option(get(), option, 1, "rdma_set_option");
}

void release_removed_devices() {
    if (ibv_context** devices = rdma_get_devices(nullptr)) rdma_free_devices(devices);
}

bool has_device_node(const char* name) {
    return access((std::string(device_node_folder) + "/" + name).c_str(), F_OK) == 0;
}

} // namespace uvrdma::detail::verbs
