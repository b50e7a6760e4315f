#pragma once

#include "net/address.hpp"

#include <vector>

namespace tool {

/// The addresses that `host:port` stands for; with an empty host, the wildcards. It blocks. Throws an Error.
std::vector<uvrdma::detail::Address> look_up(const std::string& text);

/// `text`, with `port` added if it is a host alone.
std::string with_port(const std::string& text, std::uint16_t port);

} // namespace tool
