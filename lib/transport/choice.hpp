#pragma once

// The rules for choosing a transport that need no device. The tool's `info` explains a choice with the same ones.

#include "net/address.hpp"

#include <uvrdma/options.hpp>

namespace uvrdma::detail {

/// What `UVRDMA_TRANSPORT` asks for; automatic if it is not set. Throws an Error.
Transport transport_from_environment();

/// Why no RDMA device is worth asking about `address`, or null if one may serve it.
const char* why_not_verbs(const Address& address);
/// The same for a peer's address, where the wildcard means loopback.
const char* why_not_verbs_to(const Address& peer);

} // namespace uvrdma::detail
