#pragma once

#include "transport/link.hpp"

#include <uvrdma/options.hpp>

namespace uvrdma::detail {

/// What is known of a connection. It stays readable after the connection has ended.
struct Description {
    Transport transport = Transport::automatic;
    LinkFacts link;
    std::string private_data; ///< The peer's.
    std::string fallback_reason;
    std::uint64_t max_message_size = 0;  ///< Of what this side may send.
    const char* message_limit_name = ""; ///< What sets that size, for an error message.
    bool peer_lacks_atomics = false;
    bool peer_offers_move = false;
    bool sends_proof = false;       ///< This side's hello has a proof of the secret in place of the user's data.
    bool was_accepted = false;      ///< This side is the server.
    bool has_opened = false;        ///< The user was given the endpoint.
    bool was_denied = false;        ///< It failed to open, because the two sides do not have the same secret.
    bool had_reached_peer = false;  ///< It failed to open, although the peer's host had the request.
    bool suggests_fallback = false; ///< The listener turned it away, but may serve it on the fallback transport.
};

} // namespace uvrdma::detail
