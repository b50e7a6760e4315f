#pragma once

// What `uvrdma info` and `uvrdma check` can learn of this machine's RDMA devices.

#include "net/address.hpp"

#include <uvrdma/endpoint.hpp>

#include <map>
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

struct LocalPorts {
    std::map<std::string, uvrdma::detail::Address> ready; ///< By device and port, with one address of each.
    std::vector<std::string> idle;                        ///< Why the others cannot be used: down, or with no address.
    std::vector<std::string> faults;                      ///< Of the devices that this process cannot open.
};

LocalPorts find_local_ports();

constexpr const char* software_adapter = "device: none, but the software transport (iWARP over TCP)\n";

/// Lines on what carries `endpoint`: the device, its driver and firmware, and the limits that it has granted.
std::string describe_adapter(const uvrdma::Endpoint& endpoint);

} // namespace tool
