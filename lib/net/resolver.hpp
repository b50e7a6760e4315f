#pragma once

// getaddrinfo, in our terms. It needs no session, so the tool has it too.

#include "net/address.hpp"

#include <uvrdma/error.hpp>

#include <vector>

namespace uvrdma::detail {

/// Blocks, unless the host is a number. Throws an Error.
std::vector<Address> resolve(uv_loop_t* loop, const HostAndPort& name);

/// Returns a libuv status. Without `done`, it blocks.
int start_lookup(uv_loop_t* loop, uv_getaddrinfo_t& request, uv_getaddrinfo_cb done, const std::string& host);
Error lookup_error(int status, const std::string& host);
/// Frees `found`.
std::vector<Address> take_addresses(addrinfo* found, std::uint16_t port);

} // namespace uvrdma::detail
