#include "addresses.hpp"
#include "commands.hpp"
#include "devices.hpp"
#include "program.hpp"

#include <iostream>

namespace tool {
namespace {

constexpr const char* usage = R"(usage: uvrdma info [--check] [ADDRESS])";

constexpr const char* description =
    R"(Lists the RDMA devices with their ports, addresses and limits, and names what is wrong and its cure.
With an ADDRESS, it also says which transport it would get, and why.)";

DeviceRoute find_route(const Address& address) {
    const char* objection = why_no_device_serves(address);
    if (objection) return {false, objection};
    return find_device_route(address);
}

/// Names the transport that `address` would get, and the reason.
std::string explain_transport(const Address& address, Transport demanded) {
    if (demanded == Transport::software) return "software, because UVRDMA_TRANSPORT says so";
    const DeviceRoute route = find_route(address.unmapped());
    if (route.has_device) return "verbs, because " + route.reason;
    if (demanded == Transport::verbs) return "none, because UVRDMA_TRANSPORT demands verbs and " + route.reason;
    std::string answer = "software, because " + route.reason;
    if (would_share_memory(address.unmapped())) {
        answer += ". It is on this host, so shared memory takes the place of TCP if the server agrees";
    }
    return answer;
}

int run_info(std::span<char*> words) {
    bool fails_on_problem = false;
    const std::vector<Flag> flags{switch_flag("check", "exit with status 1 if a problem is found", fails_on_problem)};
    const auto operands = parse_command_line({info_command, 0, 1, flags}, words);
    std::vector<Address> addresses;
    if (!operands.empty()) addresses = look_up(read_address_leniently(operands.front(), Side::connecting));
    const Transport demanded = transport_from_environment();

    const std::vector<std::string> faults = print_devices(std::cout);
    for (const std::string& fault : faults) std::cout << "problem: " << fault << '\n';
    std::cout << "the software transport needs no device, and is always there\n";
    for (const Address& address : addresses) {
        std::cout << address.host() << " gets " << explain_transport(address, demanded) << '\n';
    }
    if (fails_on_problem && !faults.empty()) return 1;
    return 0;
}

} // namespace

const Command info_command{"info", "list the RDMA devices, and say what is wrong", usage, description, run_info};

} // namespace tool
