#pragma once

#include "support/address.hpp"

#include <vector>

namespace tool {

/// The addresses that `host:port` stands for; with an empty host, the wildcards. It blocks. Throws an Error.
std::vector<uvrdma::detail::Address> look_up(const std::string& text);

} // namespace tool
