#pragma once

// The tool reads addresses with the library's private code, so that the two always agree. Other files of the tool
// reach that code only through this header.

#include "net/address.hpp"

#include <vector>

namespace tool {

using uvrdma::detail::Address;
using uvrdma::detail::parse_address;

constexpr std::uint16_t default_port = 7471;

/// The help of the tool and of each command has this text.
constexpr const char* address_help =
    "An ADDRESS is HOST:PORT or [IPv6]:PORT. To listen on all interfaces, write :PORT.\n"
    "The port is 7471 if it is left out.";

/// An error message shows the form that fits the side.
enum class Side : std::uint8_t { connecting, listening };

// Each of these two checks an operand, and returns it in a form that has a port. Each throws a UsageError.

/// Adds the default port if there is none.
std::string read_address(const std::string& operand, Side side);
/// Demands a port, because the default port says nothing about another program's TCP service.
std::string read_tcp_address(const std::string& operand, Side side);

bool lacks_port(const std::string& operand);
/// Tells whether `text` is a port, an IP address or `host:port`. A host name alone could be any word, and does not
/// count.
bool looks_like_address_or_port(const std::string& text);

/// Returns the addresses that `host:port` stands for, which are the wildcards if the host is empty.
/// It blocks while it looks up a name. Throws an Error.
std::vector<Address> look_up(const std::string& text);

/// Tells whether a connection to `address` on the software transport would move to shared memory, if the server
/// agrees. Throws an Error.
bool would_share_memory(const Address& address);

/// Returns the reason why no RDMA device can ever serve `address`, or null if one might.
const char* why_no_device_serves(const Address& address);

} // namespace tool
