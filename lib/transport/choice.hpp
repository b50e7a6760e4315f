#pragma once

// Which transports are tried, and in which order.

#include "transport/table.hpp"

#include <vector>

namespace uvrdma::detail {

/// `asked`, or if that is automatic, what `UVRDMA_TRANSPORT` says. Throws an Error.
Transport with_environment(Transport asked);

/// Whether neither the options nor `UVRDMA_SHARED_MEMORY` forbid it. `transport` has been through `with_environment`.
/// Throws an Error.
bool allows_shared_memory(const Options& options);
/// Whether this side's hello offers a move to shared memory. `options` have been checked.
bool offers_move(const Options& options, Transport transport, const LinkFacts& link);

/// The transports that the automatic choice tries first, and that a machine may lack.
std::span<const TransportEntry> preferred_transports();
/// The transport that a connection on the fallback can move to.
Transport adapters_transport();
/// The transport that the automatic choice takes when those fail.
Transport fallback_transport();
/// Whether another transport may be tried after `tried`, when the user has asked for `asked`.
bool can_fall_back(Transport asked, Transport tried);

/// One way to reach a peer.
struct Route {
    Transport transport;
    Address address;
};

struct RoutePlan {
    std::vector<Route> routes;   ///< In the order in which to try them.
    std::string fallback_reason; ///< Why a preferred transport was left out, if one was.
};

/// There must be at least one peer.
RoutePlan plan_routes(Transport asked, const std::vector<Address>& peers);

} // namespace uvrdma::detail
