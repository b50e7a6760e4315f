#pragma once

// The operations that `uvrdma check` tries. Each verifies its bytes, and throws an Error if anything is wrong.

#include "check_protocol.hpp"

#include <uvrdma/coro.hpp>

namespace tool::checking {

struct Trial {
    const char* name;
    bool has_sizes; ///< A trial without sizes runs once, on 8 bytes.
    coro::Task<> (*run)(Session& session, coro::Endpoint server, Load load);
};

std::span<const Trial> trials();

/// An access with the right rkey, and an address that has one wrong bit.
struct WrongAddress {
    Access access;
    unsigned bit;
};

/// Throws an Error unless the access is refused. The refusal ends the connection.
coro::Task<> try_wrong_address(coro::Endpoint server, Load load, WrongAddress wrong);

/// Returns the server's description of its adapter, which is not yet safe to print.
coro::Task<std::string> ask_for_description(coro::Endpoint server);

/// Sends and writes the load's first piece with immediate data, to a listener of its own at `address`. Aborting
/// `server` ends the trial. It throws `not_supported` if the device has no immediate data.
coro::Task<> try_immediates(Session& session, std::string address, std::optional<coro::Endpoint>& server, Load load);

/// Sends the load's first piece to a group that this process has joined, and verifies it when it comes back.
coro::Task<> try_multicast(Group group, Load load);

} // namespace tool::checking
