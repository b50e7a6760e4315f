#pragma once

#include "loop/loop.hpp"
#include "transport/fabric.hpp"
#include "transport/move.hpp"

#include <span>

namespace uvrdma::detail {

/// All that the rest of the library knows about one transport.
struct TransportEntry {
    /// Why the transport is not worth trying for an address, or null if it may serve it.
    using Objection = const char* (*)(const Address&);

    Transport transport;
    const char* name; ///< In messages, and in `UVRDMA_TRANSPORT`.
    /// Throws an Error, `no_such_device` if the transport is not to be had.
    std::unique_ptr<Fabric> (*make_fabric)(Loop&, const SessionOptions&);
    Objection why_not_listen_on = [](const Address&) -> const char* { return nullptr; };
    Objection why_not_connect_to = [](const Address&) -> const char* { return nullptr; };
    /// How often a connect that has failed with this error is worth repeating as it was.
    int (*max_repeats)(const Error&, bool kernel_chooses_port) = [](const Error&, bool) { return 0; };
    StartMove start_move = nullptr; ///< Set if its connections can move to shared memory.
};

/// Every transport, in the order in which they are tried. The last one works on any machine.
std::span<const TransportEntry> all_transports();

/// Null for `Transport::automatic`, and for a number that stands for no transport.
const TransportEntry* find_transport(Transport transport);

/// Sets one of the table's transports up for a session. Throws an Error.
std::unique_ptr<Fabric> make_fabric(Transport transport, Loop& loop, const SessionOptions& options);

} // namespace uvrdma::detail
