#pragma once

// What `uvrdma info` and `uvrdma check` can learn of this machine's RDMA devices.

#include "addresses.hpp"
#include "info_report.hpp"

#include <uvrdma/endpoint.hpp>

#include <map>
#include <string>
#include <vector>

namespace tool {

MachineReport inspect_machine();

struct DeviceRoute {
    bool has_device;
    std::string reason;
};

/// Finds out whether an RDMA device leads to `address` or, if it is the wildcard, could listen on it.
DeviceRoute find_device_route(const Address& address);

struct LocalPorts {
    /// The ports that can be used, by the name of their device and their number, each with one of its addresses.
    std::map<std::string, Address> ready;
    /// Why each of the other ports cannot be used: it is down, or has no address.
    std::vector<std::string> idle;
    /// Why this process cannot open some of the devices.
    std::vector<std::string> faults;
    /// Those that it can open.
    std::vector<DeviceReport> devices;
};

LocalPorts find_local_ports();

constexpr const char* software_adapter = "device: none, but the software transport (iWARP over TCP)\n";

/// Describes what carries `endpoint`: the device, its driver and firmware, and the limits that it has granted.
std::string describe_adapter(const uvrdma::Endpoint& endpoint);

} // namespace tool
