#pragma once

// What `uvrdma info` can learn of this machine's RDMA devices.

#include "support/address.hpp"

#include <string>
#include <vector>

namespace tool {

/// Prints each usable device with its ports, addresses and limits. Returns the faults, each with its cure.
std::vector<std::string> describe_devices(std::ostream& out);

struct Way {
    bool has_device;
    std::string reason;
};

/// Whether an RDMA device leads to `address` or, if it is the wildcard, could listen on it.
Way way_to(const uvrdma::detail::Address& address);

} // namespace tool
