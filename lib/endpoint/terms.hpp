#pragma once

#include "endpoint/description.hpp"
#include "protocol/hello.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail {

/// What a handshake has settled, and its connection is made of.
struct Terms {
    std::shared_ptr<const Options> options;
    Budget::Lease lease; ///< Covers what the peer may fill from the start.
    Description description{};
    QueuePlan frame_queues{}; ///< With the receives that this side's hello grants, and not the reserved ones.
    protocol::Hello peers_hello{};
    std::shared_ptr<const Address> peers_name{}; ///< Only a server has one.
};

} // namespace uvrdma::detail
