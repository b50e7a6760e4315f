#pragma once

// Some addresses are served by no RDMA device, whatever devices there are. Each function returns the reason, or null.

#include "net/address.hpp"

namespace uvrdma::detail::verbs {

inline const char* why_not_listen_on(const Address& address) {
    return address.is_loopback() ? "no RDMA device serves a loopback address" : nullptr;
}

inline const char* why_not_connect_to(const Address& peer) {
    if (peer.is_any()) return "the wildcard address leads to loopback, which no RDMA device serves";
    return why_not_listen_on(peer);
}

} // namespace uvrdma::detail::verbs
