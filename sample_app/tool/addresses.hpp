#pragma once

// The tool reads addresses with the library's private code, so that the two always agree. Other files of the tool
// reach that code only through this header.

#include "net/address.hpp"

#include <vector>

namespace tool {

using uvrdma::detail::Address;
using uvrdma::detail::parse_address;

/// Returns the addresses that `host:port` stands for, which are the wildcards if the host is empty.
/// It blocks while it looks up a name. Throws an Error.
std::vector<Address> look_up(const std::string& text);

/// Returns `text`, with `port` added if it is a host alone.
std::string with_port(const std::string& text, std::uint16_t port);

/// Returns the reason why no RDMA device can ever serve `address`, or null if one might.
const char* why_no_device_serves(const Address& address);

} // namespace tool
