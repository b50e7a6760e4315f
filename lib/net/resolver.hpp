#pragma once

// Wraps getaddrinfo. This needs no session, so the tool uses it too.

#include "net/address.hpp"

#include <uvrdma/error.hpp>

#include <vector>

namespace uvrdma::detail {

/// Looks up `name`. It blocks unless the host is a number. Throws an Error, which is `unknown_host` only
/// if this process had the means to look.
std::vector<Address> resolve(uv_loop_t* loop, const HostAndPort& name);

} // namespace uvrdma::detail
