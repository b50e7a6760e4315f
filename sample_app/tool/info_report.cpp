#include "info_report.hpp"

#include "quantities.hpp"
#include "text.hpp"

#include <uvrdma/version.h>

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

/// A name from the system may hold any bytes, and `printable` leaves only these two that JSON has to escape.
std::string to_json(const std::string& text) {
    std::string escaped;
    for (const char character : printable(text)) {
        if (character == '"' || character == '\\') escaped += '\\';
        escaped += character;
    }
    return in_quotes(escaped);
}

std::string to_json(bool value) {
    return value ? "true" : "false";
}

std::string to_json(int number) {
    return std::to_string(number);
}

std::string to_json(const PortAddress& address);
std::string to_json(const PortReport& port);
std::string to_json(const DeviceReport& device);
std::string to_json(const RouteReport& route);

template <class Item> std::string to_json(const std::vector<Item>& list) {
    std::vector<std::string> items;
    items.reserve(list.size());
    for (const Item& item : list) items.push_back(to_json(item));
    return "[" + join(items, ", ") + "]";
}

/// Each value is JSON already.
std::string json_object(std::initializer_list<std::pair<const char*, std::string>> fields) {
    std::vector<std::string> items;
    for (const auto& [name, value] : fields) items.push_back(in_quotes(name) + ": " + value);
    return "{" + join(items, ", ") + "}";
}

std::string to_json(const PortAddress& address) {
    return json_object({{"host", to_json(address.host)}, {"interface", to_json(address.interface_name)}});
}

std::string to_json(const PortReport& port) {
    return json_object({
        {"number", to_json(port.number)},
        {"fabric", to_json(port.fabric)},
        {"state", to_json(port.state)},
        {"mtu", to_json(port.mtu)},
        {"addresses", to_json(port.addresses)},
    });
}

std::string to_json(const DeviceReport& device) {
    return json_object({
        {"name", to_json(device.name)},
        {"max_connections", to_json(device.limits.connections)},
        {"max_requests", to_json(device.limits.requests)},
        {"max_reads", to_json(device.limits.reads)},
        {"max_registrations", to_json(device.limits.registrations)},
        {"has_atomics", to_json(device.limits.has_atomics)},
        {"has_multicast", to_json(device.limits.has_multicast)},
        {"ports", to_json(device.ports)},
    });
}

std::string to_json(const RouteReport& route) {
    return json_object({
        {"host", to_json(route.host)},
        {"transport", to_json(route.transport)},
        {"reason", to_json(route.reason)},
        {"shares_memory", to_json(route.would_share_memory)},
    });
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

void print_as_json(std::ostream& out, const MachineReport& machine, const std::vector<RouteReport>& routes) {
    const std::uint64_t limit = machine.locked_memory_limit.value_or(unlimited_memory);
    out << json_object({
               {"version", to_json(std::string(uvrdma_version_string()))},
               {"devices", to_json(machine.devices)},
               {"locked_memory_limit", limit == unlimited_memory ? "null" : std::to_string(limit)},
               {"problems", to_json(machine.faults)},
               {"routes", to_json(routes)},
           })
        << '\n';
}

std::string describe_limits(const DeviceLimits& limits) {
    return "limits: " + std::to_string(limits.connections) + " connections, " + std::to_string(limits.requests) +
           " requests and " + std::to_string(limits.reads) + " reads in flight on each, " +
           std::to_string(limits.registrations) + " registrations";
}

std::string describe_features(const DeviceLimits& limits) {
    const auto yes_or_no = [](bool has_it) { return std::string(has_it ? "yes" : "no"); };
    return "atomics: " + yes_or_no(limits.has_atomics) + ", multicast: " + yes_or_no(limits.has_multicast);
}

std::string describe_memory_limit(std::uint64_t limit) {
    return limit == unlimited_memory ? "unlimited" : format_size(static_cast<double>(limit));
}

} // namespace tool
