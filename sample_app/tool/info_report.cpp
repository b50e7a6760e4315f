#include "info_report.hpp"

#include "quantities.hpp"
#include "text.hpp"

#include <fmt/format.h>

namespace tool {
namespace {

void print_port(std::ostream& out, const PortReport& port) {
    std::vector<std::string> addresses;
    addresses.reserve(port.addresses.size());
    for (const auto& [host, interface_name] : port.addresses) {
        addresses.push_back(host + " (" + printable(interface_name) + ")");
    }
    out << "  port " << port.number << ": " << port.fabric << ", " << port.state << ", MTU " << port.mtu << '\n';
    out << "    addresses: " << (addresses.empty() ? "none" : join(addresses, ", ")) << '\n';
}

} // namespace

void print_as_text(std::ostream& out, const MachineReport& machine, const std::vector<RouteReport>& routes) {
    for (const DeviceReport& device : machine.devices) {
        out << printable(device.name) << '\n';
        out << "  " << describe_limits(device.limits) << '\n';
        out << "  " << describe_features(device.limits) << '\n';
        for (const PortReport& port : device.ports) print_port(out, port);
    }
    if (machine.locked_memory_limit) {
        out << "locked-memory limit: " << describe_memory_limit(*machine.locked_memory_limit) << '\n';
    }
    for (const std::string& fault : machine.faults) out << "problem: " << printable(fault) << '\n';
    out << "the software transport needs no device, and is always there\n";
    for (const RouteReport& route : routes) {
        out << route.host << " gets " << route.transport << ", because " << printable(route.reason);
        if (route.would_share_memory) {
            out << ". It is on this host, so shared memory takes the place of TCP if the server agrees";
        }
        out << '\n';
    }
}

std::string describe_limits(const DeviceLimits& limits) {
    return fmt::format("limits: {} connections, {} requests and {} reads in flight on each, {} registrations",
                       limits.connections, limits.requests, limits.reads, limits.registrations);
}

std::string describe_features(const DeviceLimits& limits) {
    const auto yes_or_no = [](bool has_it) { return std::string(has_it ? "yes" : "no"); };
    return "atomics: " + yes_or_no(limits.has_atomics) + ", multicast: " + yes_or_no(limits.has_multicast);
}

std::string describe_memory_limit(std::uint64_t limit) {
    return limit == unlimited_memory ? "unlimited" : format_size(static_cast<double>(limit));
}

} // namespace tool
