#include "transport/verbs/failures.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "transport/verbs/device_faults.hpp"
#include "transport/verbs/repeats.hpp"

#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

// Reasons in an InfiniBand REJ message.
constexpr int no_such_service = 8;
constexpr int stale_connection = 10;
constexpr int invalid_path_mtu = 26;
constexpr int consumer_reject = 28;

// A packet of this size fits an Ethernet frame of 1500 bytes, and so any path.
constexpr std::size_t safe_mtu = 1024;

Error describe_refusal(int reason) {
    const auto refused = [](const std::string& why) { return Error(std::errc::connection_refused, why); };
    switch (reason) {
    case no_such_service: return system_error(ECONNREFUSED);
    case stale_connection: return refused(std::string(stale_connection_text));
    case invalid_path_mtu: return refused("the peer's host refuses our MTU: give both interfaces the same one");
    case consumer_reject:
        return refused("the request was dropped: the listener on that port is for another address, cannot use that "
                       "device, has too many requests waiting, or is no uvrdma listener");
    default: return refused("the peer's host refused the request, with InfiniBand reason " + std::to_string(reason));
    }
}

Error describe_unresolved_address(const CmEvent& event) try {
    if (event.status != -ENODEV) return device_error(-event.status, "resolving the address");
    // librdmacm notes the local address once the kernel has found a device, and then opens that device.
    const Address local = event.id ? Address(rdma_get_local_addr(event.id)) : Address();
    if (local.family() != AF_UNSPEC && !event.id->verbs) explain_missing_device();
    return {std::errc::no_such_device, "no RDMA device leads to this address"};
} catch (const Error& error) {
    return error;
}

} // namespace

Error describe_failure(ibv_wc_status status, bool is_atomic) {
    const auto with_status = [status](std::errc cause, const std::string& meaning) {
        return Error(cause, meaning + " (" + ibv_wc_status_str(status) + ")");
    };
    if (is_atomic && (status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR)) {
        const std::errc cause =
            status == IBV_WC_REM_ACCESS_ERR ? std::errc::permission_denied : std::errc::protocol_error;
        return with_status(
            cause, "the peer refused an atomic: its device has none, or the key is wrong, revoked or out of bounds");
    }
    switch (status) {
    case IBV_WC_REM_ACCESS_ERR:
        return with_status(std::errc::permission_denied,
                           "the peer refused a key that is wrong, revoked or out of bounds");
    case IBV_WC_LOC_ACCESS_ERR:
        return with_status(std::errc::permission_denied, "the peer used a key that is wrong, revoked or out of bounds");
    case IBV_WC_LOC_LEN_ERR:
        return with_status(std::errc::message_size,
                           "the peer sent a message longer than the posted receive (receive_size)");
    case IBV_WC_REM_INV_REQ_ERR:
        return with_status(std::errc::protocol_error,
                           "the peer refused a request, such as a message longer than its receive");
    case IBV_WC_LOC_PROT_ERR:
        return with_status(std::errc::bad_address, "local memory lost its registration while in use");
    case IBV_WC_RETRY_EXC_ERR: return with_status(std::errc::timed_out, "the peer's adapter has stopped answering");
    default: return with_status(std::errc::io_error, "the queue pair failed");
    }
}

Error describe_failure(ibv_event_type event) {
    const std::string name = std::string(" (") + ibv_event_type_str(event) + ")";
    if (event == IBV_EVENT_QP_ACCESS_ERR) {
        return {std::errc::permission_denied, "the peer used a key that is wrong, revoked or out of bounds" + name};
    }
    return {std::errc::io_error, "the queue pair failed" + name};
}

Error describe_failure(const CmEvent& event) {
    switch (event.type) {
    case RDMA_CM_EVENT_ADDR_ERROR: return describe_unresolved_address(event);
    case RDMA_CM_EVENT_ROUTE_ERROR: return system_error(-event.status, "resolving the route");
    case RDMA_CM_EVENT_MULTICAST_ERROR: return system_error(std::abs(event.status), "the multicast membership failed");
    case RDMA_CM_EVENT_UNREACHABLE:
        if (event.status != -ETIMEDOUT) break;
        return {std::errc::timed_out, "the peer does not answer, or its hardware address has changed"};
    case RDMA_CM_EVENT_ADDR_CHANGE:
        return {std::errc::address_not_available, "the local address has moved to another device"};
    case RDMA_CM_EVENT_DEVICE_REMOVAL: return {std::errc::no_such_device, "the RDMA device was removed"};
    default: break;
    }
    if (event.status < 0) return describe_failed_connect(-event.status);
    if (event.type == RDMA_CM_EVENT_REJECTED) return describe_refusal(event.status);
    return {std::errc::connection_refused,
            std::string(rdma_event_str(event.type)) + " with status " + std::to_string(event.status)};
}

Error describe_failed_connect(int number) {
    // The connection manager hands out ports with no regard for TCP's, but an iWARP connection needs that port too.
    // TCP gives the first value if it cannot share the port, and the second if it has the same connection already.
    const bool is_port_taken = number == EADDRINUSE || number == EADDRNOTAVAIL;
    if (is_port_taken) return {std::errc::address_in_use, "a TCP socket of this host has the client's port"};
    return system_error(number);
}

Error describe_failed_post(int result, const char* call) {
    // Drivers return an errno value, its negative, or -1 with the value in errno.
    const int number = result == -1 ? errno : std::abs(result);
    // A software device takes each post as a command, which the kernel refuses after a change of credentials.
    return number == EACCES ? changed_credentials_error() : system_error(number, call);
}

Error describe_stray_completion(const ibv_wc& completion) {
    return {std::errc::io_error, "the device reported a completion that fits no request (opcode " +
                                     std::to_string(completion.opcode) + ", " + describe_size(completion.byte_len) +
                                     ")"};
}

Error unfinished_read_error() {
    return {std::errc::io_error, "the device reported an unfinished read or atomic as a success, as rxe can on a "
                                 "network that loses packets"};
}

Error dying_peer_error() {
    return {std::errc::connection_reset,
            "the peer has gone: its process has ended, or it has revoked a key in use and disconnected at once"};
}

bool is_rejection(const CmEvent& event, std::string_view own_request, bool is_framed) {
    if (event.type != RDMA_CM_EVENT_REJECTED) return false;
    // iWARP gives an errno value, and the same one as for a lost socket; only the data tells them apart.
    // For a lost socket, irdma gives the request back.
    if (event.status < 0) return !event.private_data.empty() && event.private_data != own_request;
    // Linux gives the application's reason for a request that it drops, too. A framed listener always says more.
    const bool has_data = event.private_data.find_first_not_of('\0') != std::string::npos;
    return event.status == consumer_reject && (has_data || !is_framed);
}

Error with_likely_cause(const Error& error, const rdma_cm_id& id, std::size_t longest_unfinished) {
    const std::optional<ibv_port_attr> port = query_port(id);
    if (port && port->state != IBV_PORT_ACTIVE) {
        const std::string device = ibv_get_device_name(id.verbs->device);
        return {error.code(), "the link of " + device + " is down: check its cable and its interface"};
    }
    if (std::min(path_mtu(id), longest_unfinished) <= safe_mtu) return error;
    return {error.code(), error.message() + "; if only large transfers fail, a switch on the way has too small an " +
                              "MTU for packets of " + std::to_string(path_mtu(id)) + " bytes"};
}

std::optional<ibv_port_attr> query_port(const rdma_cm_id& id) {
    ibv_port_attr port{};
    if (ibv_query_port(id.verbs, id.port_num, &port) != 0) return std::nullopt;
    return port;
}

std::size_t path_mtu(const rdma_cm_id& id) {
    if (id.route.num_paths <= 0) return 0;
    return bytes_of(static_cast<ibv_mtu>(id.route.path_rec->mtu));
}

} // namespace uvrdma::detail::verbs
