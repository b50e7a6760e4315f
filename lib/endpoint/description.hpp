#pragma once

#include "loop/loop.hpp"
#include "transport/link.hpp"

#include <uvrdma/session.hpp>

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
    bool was_accepted = false; ///< This side is the server.

    std::string name() const { return "connection with " + link.peer.to_string(); }
    void log_opening(Loop& loop) const noexcept;
    void log_end(Loop& loop, const Counters& counters, const Error& error) const noexcept;
};

} // namespace uvrdma::detail
