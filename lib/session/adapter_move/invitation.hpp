#pragma once

// What the two sides tell each other in a move to an adapter. doc/protocol.md has the formats.

#include "base/tls.hpp"
#include "net/address.hpp"
#include "protocol/hello.hpp"

#include <chrono>
#include <vector>

namespace uvrdma::detail {

constexpr std::size_t max_invited_addresses = 16;

struct AdapterRequest {
    std::chrono::milliseconds patience{}; ///< How long the client would wait for the invitation.
    std::string ends;                     ///< Those of the first link, as the client sees them.

    std::string encode() const;
    /// Throws an Error if `body` is malformed.
    static AdapterRequest decode(std::string_view body);
};

struct AdapterInvitation {
    std::string id;
    std::string clients_token;
    std::string servers_token;
    std::uint16_t clients_port = 0; ///< By which the server knows the client.
    std::vector<Address> hosts;     ///< Their ports mean nothing, and they have no scope on the wire.

    /// It has a fresh id and fresh tokens, and the first of `hosts` up to the limit. Throws an Error.
    static AdapterInvitation make(std::uint16_t clients_port, std::vector<Address> hosts);
    std::string encode() const;
    /// Throws an Error if `body` is malformed, or names anything but 1 to `max_invited_addresses` other hosts.
    static AdapterInvitation decode(std::string_view body);

    // These are the data in the two hellos of a new link. With a secret, `tls` ties them to the `ends` of that link.
    std::string clients_data(const Tls* tls, const std::string& ends) const;
    std::string servers_data(const Tls* tls, const std::string& ends) const;
};

/// The id of the invitation, if `private_data` is a request for the new link of a move.
std::optional<std::string> invitation_id_in(Bytes private_data);

} // namespace uvrdma::detail
