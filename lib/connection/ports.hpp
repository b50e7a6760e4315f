#pragma once

#include "connection/session_core.hpp"

namespace uvrdma::detail {

/// The ports of one listener, all with the same number.
struct Ports {
    std::vector<std::unique_ptr<Port>> open;
    std::string address;
    std::uint16_t number = 0;
};

/// Listens on every transport and address that `address` and `options` stand for. Throws an Error.
Ports open_ports(SessionCore& session, std::string_view address, const Options& options, PortEvents& events);

} // namespace uvrdma::detail
