#pragma once

// What `uvrdma info` has found, and its form as text.

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace tool {

struct PortAddress {
    std::string host;
    std::string interface_name;
};

struct PortReport {
    int number;
    std::string fabric;
    std::string state;
    int mtu;
    std::vector<PortAddress> addresses;
};

struct DeviceLimits {
    int connections;
    int requests; ///< In flight on each connection.
    int reads;    ///< In flight on each connection.
    int registrations;
    bool has_atomics;
    bool has_multicast;
};

struct DeviceReport {
    std::string name;
    DeviceLimits limits;
    std::vector<PortReport> ports;
};

constexpr std::uint64_t unlimited_memory = UINT64_MAX;

struct MachineReport {
    std::vector<DeviceReport> devices{}; ///< Those that can be opened.
    /// How many bytes this process may lock. It is not set if the machine has no device.
    std::optional<std::uint64_t> locked_memory_limit{};
    std::vector<std::string> faults{}; ///< Each with its cure.
};

/// The transport that an address would get.
struct RouteReport {
    std::string host;
    std::string transport; ///< "verbs", "software" or "none".
    std::string reason;
    bool would_share_memory = false;
};

void print_as_text(std::ostream& out, const MachineReport& machine, const std::vector<RouteReport>& routes);

// `uvrdma check` describes a device in the same words.
std::string describe_limits(const DeviceLimits& limits);
std::string describe_features(const DeviceLimits& limits);
std::string describe_memory_limit(std::uint64_t limit);

} // namespace tool
