#include "json.hpp"

#include "text.hpp"

#include <nlohmann/json.hpp>
#include <uvrdma/version.h>

// A text from the system may hold any bytes, so each goes through `printable`.

namespace tool {

using Json = nlohmann::ordered_json;

// nlohmann-json finds these four functions by their name.

static void to_json(Json& json, const PortAddress& address) {
    json["host"] = printable(address.host);
    json["interface"] = printable(address.interface_name);
}

static void to_json(Json& json, const PortReport& port) {
    json["number"] = port.number;
    json["fabric"] = port.fabric;
    json["state"] = port.state;
    json["mtu"] = port.mtu;
    json["addresses"] = port.addresses;
}

static void to_json(Json& json, const DeviceReport& device) {
    json["name"] = printable(device.name);
    json["max_connections"] = device.limits.connections;
    json["max_requests"] = device.limits.requests;
    json["max_reads"] = device.limits.reads;
    json["max_registrations"] = device.limits.registrations;
    json["has_atomics"] = device.limits.has_atomics;
    json["has_multicast"] = device.limits.has_multicast;
    json["ports"] = device.ports;
}

static void to_json(Json& json, const RouteReport& route) {
    json["host"] = printable(route.host);
    json["transport"] = route.transport;
    json["reason"] = printable(route.reason);
    json["shares_memory"] = route.would_share_memory;
}

std::string as_json(const MachineReport& machine, const std::vector<RouteReport>& routes) {
    const std::uint64_t limit = machine.locked_memory_limit.value_or(unlimited_memory);
    Json json;
    json["version"] = uvrdma_version_string();
    json["devices"] = machine.devices;
    json["locked_memory_limit"] = limit == unlimited_memory ? Json(nullptr) : Json(limit);
    json["problems"] = Json::array();
    for (const std::string& fault : machine.faults) json["problems"].push_back(printable(fault));
    json["routes"] = routes;
    return json.dump();
}

std::string as_json(const BenchResult& result) {
    const BenchCase& bench_case = result.bench_case;
    Json json;
    json["transport"] = printable(result.transport);
    json["shares_memory"] = result.shares_memory;
    json["is_encrypted"] = result.is_encrypted;
    json["op"] = name_of(bench_case.operation);
    json["size"] = bench_case.size;
    if (bench_case.is_batch()) json["batch"] = bench_case.segment_count;
    if (bench_case.is_gathered()) json["gather"] = bench_case.header_size;
    json["operations"] = result.operations;
    json["per_second"] = result.operations_per_second();
    json["megabytes_per_second"] = result.megabytes_per_second();
    if (bench_case.is_latency) {
        json["median_us"] = result.quantile_us(0.5);
        json["p99_us"] = result.quantile_us(0.99);
        json["p999_us"] = result.quantile_us(0.999);
    }
    return json.dump();
}

} // namespace tool
