#pragma once

#include "net/address.hpp"

#include <vector>

namespace uvrdma::detail {

/// One address of a network interface that is up.
struct NetworkInterface {
    std::string name;
    Address address;
};

std::vector<NetworkInterface> network_interfaces();

/// Finds the interface with this name or IP address, with an address of `family`. Throws an Error.
NetworkInterface find_interface(const std::string& name_or_address, int family);

} // namespace uvrdma::detail
