#pragma once

// Whether a connection on TCP has checksums. An adapter may get them wrong, so none is asked for them unless the user
// says so. Only the server knows in time what its peer is, so it decides.

#include "net/address.hpp"
#include "protocol/hello.hpp"

#include <uvrdma/options.hpp>

namespace uvrdma::detail {

inline bool wants_crc(const Options& options, const Address& peer) {
    const bool is_own_host = peer.is_loopback() || peer.is_any();
    return options.crc.value_or(!is_own_host);
}

/// Behind a proxy, only one of the two sides may see that the connection crosses a network.
inline bool server_asks_for_crc(const Options& options, const Address& client, Bytes request) {
    if (options.crc) return *options.crc;
    const std::optional<protocol::Hello> hello = protocol::decode_hello(request);
    if (!hello || !hello->lacks_device || hello->declines_crc) return false;
    return hello->wants_crc || wants_crc(options, client);
}

} // namespace uvrdma::detail
