#pragma once

// Wraps getaddrinfo. This needs no session, so the tool uses it too.

#include "net/address.hpp"

#include <uvrdma/error.hpp>

#include <vector>

namespace uvrdma::detail {

/// Looks up `name`. It blocks unless the host is a number. Throws an Error.
std::vector<Address> resolve(uv_loop_t* loop, const HostAndPort& name);

/// Returns a libuv status. Without `done`, it blocks.
int start_lookup(uv_loop_t* loop, uv_getaddrinfo_t& request, uv_getaddrinfo_cb done, const std::string& host);
Error lookup_error(int status, const std::string& host);
/// Returns each address of `found` once, with `port`, and frees `found`.
std::vector<Address> take_addresses(addrinfo* found, std::uint16_t port);

} // namespace uvrdma::detail
