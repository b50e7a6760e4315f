#include "addresses.hpp"
#include "commands.hpp"
#include "devices.hpp"
#include "json.hpp"
#include "program.hpp"
#include "secret_file.hpp"

#include <iostream>

namespace tool {
namespace {

constexpr const char* info_usage = R"(usage: uvrdma info [--check] [--json] [ADDRESS])";

constexpr const char* info_description =
    R"(Lists the RDMA devices with their ports, addresses and limits, and names what is wrong and its cure.
With an ADDRESS, it also says which transport and device a connection would get, and why. If this machine has a
device and none leads there, only the server can tell. It then connects as "uvrdma ping" does, and closes at once.

The object of --json has these fields:
  version               that of the library
  devices               name, max_connections, max_requests, max_reads, max_registrations, has_atomics,
                        has_multicast, and ports with number, fabric, state, mtu and addresses (host, interface)
  locked_memory_limit   in bytes, or null if there is no limit or no device
  problems              the texts of the "problem:" lines
  routes                for each IP address of ADDRESS: host, transport (verbs, software or none), reason and
                        shares_memory)";

DeviceRoute find_route(const Address& address) {
    const char* objection = why_no_device_serves(address);
    if (objection) return {false, objection};
    return find_device_route(address);
}

RouteReport choose_transport(const Address& address, Transport demanded) {
    const std::string host = address.host();
    if (demanded == Transport::software) return {host, "software", "UVRDMA_TRANSPORT says so"};
    const DeviceRoute route = find_route(address.unmapped());
    if (route.has_device) return {host, "verbs", route.reason};
    if (demanded == Transport::verbs) return {host, "none", "UVRDMA_TRANSPORT demands verbs and " + route.reason};
    return {host, "software", route.reason, would_share_memory(address.unmapped())};
}

/// A connection to an address that no device leads to may still move to one, if the server agrees.
RouteReport ask_server(const Address& address, const SessionOptions& options, RouteReport expected) {
    Session session(Program::loop(), options);
    const auto on_connect = [&](const Error& error, const Endpoint& server) {
        if (error) {
            expected.reason +=
                ". The server may name an address on a device, but could not be asked: " + error.message();
        } else if (server.transport() == Transport::verbs) {
            expected = {expected.host, "verbs",
                        "the server names an address that the device " + server.device() + " leads to"};
        } else {
            expected = {expected.host, "software", server.fallback_reason(), server.shares_memory()};
        }
        session.close();
    };
    session.connect(address.to_string(), on_connect, {.timeout = 3s, .close_timeout = 1s});
    uv_run(Program::loop(), UV_RUN_DEFAULT);
    return expected;
}

int run_info(std::span<char*> words) {
    bool fails_on_problem = false;
    bool prints_json = false;
    SessionOptions options;
    Flag secret_flag = secret_file_flag(options.secret);
    secret_flag.help = "fail unless this file holds a secret that can be used, and connect with it";
    const std::vector<Flag> flags{
        switch_flag("check", "exit with status 1 if a problem is found", fails_on_problem),
        switch_flag("json", "print JSON, not text", prints_json),
        secret_flag,
    };
    const auto operands = parse_command_line({info_command, 0, 1, flags}, words);
    if (options.secret) const Session trial(Program::loop(), options);
    std::vector<Address> addresses;
    if (!operands.empty()) addresses = look_up(read_address(operands.front(), Side::connecting));
    const Transport demanded = transport_from_environment();

    const MachineReport machine = inspect_machine();
    std::vector<RouteReport> routes;
    routes.reserve(addresses.size());
    const bool may_move = demanded == Transport::automatic && !machine.devices.empty();
    for (const Address& address : addresses) {
        RouteReport& route = routes.emplace_back(choose_transport(address, demanded));
        const bool depends_on_server = may_move && route.transport == "software" && !why_no_device_serves(address);
        if (depends_on_server) route = ask_server(address, options, route);
    }
    if (prints_json) {
        std::cout << as_json(machine, routes) << '\n';
    } else {
        print_as_text(std::cout, machine, routes);
    }
    if (fails_on_problem && !machine.faults.empty()) return 1;
    return 0;
}

} // namespace

const Command info_command{"info", "list the RDMA devices, and say what is wrong", info_usage, info_description,
                           run_info};

} // namespace tool
