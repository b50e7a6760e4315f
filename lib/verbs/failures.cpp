#include "verbs/failures.hpp"

#include "support/errors.hpp"

#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

// Reasons in an InfiniBand REJ message.
constexpr int no_such_service = 8;
constexpr int consumer_reject = 28;

} // namespace

Error describe_failure(ibv_wc_status status) {
    const auto told = [status](std::errc cause, const std::string& meaning) {
        return Error(cause, meaning + " (" + ibv_wc_status_str(status) + ")");
    };
    switch (status) {
    case IBV_WC_REM_ACCESS_ERR:
        return told(std::errc::permission_denied, "the peer refused a key that is wrong, revoked or out of bounds");
    case IBV_WC_LOC_ACCESS_ERR:
        return told(std::errc::permission_denied, "the peer used a key that is wrong, revoked or out of bounds");
    case IBV_WC_LOC_LEN_ERR:
        return told(std::errc::message_size, "the peer sent a message longer than the posted receive (receive_size)");
    case IBV_WC_REM_INV_REQ_ERR:
        return told(std::errc::protocol_error, "the peer refused a request, such as a message longer than its receive");
    case IBV_WC_LOC_PROT_ERR: return told(std::errc::bad_address, "local memory lost its registration while in use");
    case IBV_WC_RETRY_EXC_ERR: return told(std::errc::timed_out, "the peer's adapter has stopped answering");
    default: return told(std::errc::io_error, "the queue pair failed");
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
    case RDMA_CM_EVENT_ADDR_ERROR:
        if (event.status == -ENODEV) return {std::errc::no_such_device, "no RDMA device leads to this address"};
        return system_error(-event.status, "resolving the address");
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
    if (event.status < 0) return system_error(-event.status);
    if (event.type == RDMA_CM_EVENT_REJECTED && event.status == no_such_service) return system_error(ECONNREFUSED);
    return {std::errc::connection_refused,
            std::string(rdma_event_str(event.type)) + " with status " + std::to_string(event.status)};
}

bool is_rejection(const CmEvent& event) {
    // iWARP gives an errno value, and the same one as for a lost socket; only the data tells them apart.
    return event.type == RDMA_CM_EVENT_REJECTED &&
           (event.status == consumer_reject || (event.status < 0 && !event.private_data.empty()));
}

} // namespace uvrdma::detail::verbs
