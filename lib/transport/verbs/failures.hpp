#pragma once

// Puts what the device and the connection manager report into the user's terms.

#include "transport/verbs/cm.hpp"

#include <uvrdma/error.hpp>

namespace uvrdma::detail::verbs {

Error describe_failure(ibv_wc_status status, bool is_atomic = false);
Error describe_failure(ibv_event_type event);
/// `resource_unavailable_try_again` means that a new attempt is likely to work.
Error describe_failure(const CmEvent& event);
/// Describes the errno value with which a connection attempt has failed.
Error describe_failed_connect(int number);
/// Describes the `result` that a post has just returned.
Error describe_failed_post(int result, const char* call);
/// Describes a successful completion that fits nothing that was posted.
Error describe_stray_completion(const ibv_wc& completion);
Error unfinished_read_error();
/// For a peer that has refused a key, and disconnected at once.
Error dying_peer_error();

/// Whether a failed connection attempt was turned down by the listening application.
bool is_rejection(const CmEvent& event, std::string_view own_request, bool is_framed);

/// Adds what the port and the path tell of a link that failed with no cause, or whose peer fell silent.
/// `longest_unfinished` is the length of its longest request on the way.
Error with_likely_cause(const Error& error, const rdma_cm_id& id, std::size_t longest_unfinished);

std::optional<ibv_port_attr> query_port(const rdma_cm_id& id);
/// Returns the most payload that a packet on the id's path holds, or 0 on iWARP.
std::size_t path_mtu(const rdma_cm_id& id);

inline std::size_t bytes_of(ibv_mtu mtu) {
    return std::size_t{128} << mtu;
}

} // namespace uvrdma::detail::verbs
