#include "devices.hpp"
#include "look_up.hpp"
#include "program.hpp"
#include "transport/verbs/reach.hpp"

#include <iostream>

namespace tool {
namespace {

constexpr const char* usage = R"(usage: uvrdma info [ADDRESS]

Lists the RDMA devices with their ports, addresses and limits, and names what is wrong and its cure.
With an ADDRESS (host:port, or a host alone), says which transport it would get, and why.)";

std::string choice_for(const detail::Address& address, Transport forced) {
    if (forced == Transport::software) return "software, because UVRDMA_TRANSPORT says so";
    const char* objection = detail::verbs::why_not_listen_on(address.unmapped());
    const Way way = objection ? Way{false, objection} : way_to(address.unmapped());
    if (way.has_device) return "verbs, because " + way.reason;
    return (forced == Transport::verbs ? "none, because UVRDMA_TRANSPORT demands verbs and " : "software, because ") +
           way.reason;
}

} // namespace

int info(std::span<char*> words) {
    const std::vector<std::string> operands = parse({usage, 0, 1, {}}, words);
    constexpr std::uint16_t any_port = 1; // it has no say in the choice
    const std::vector<detail::Address> addresses =
        operands.empty() ? std::vector<detail::Address>() : look_up(with_port(operands[0], any_port));
    const Transport forced = transport_from_environment();
    for (const std::string& fault : describe_devices(std::cout)) std::cout << "problem: " << fault << '\n';
    std::cout << "the software transport needs no device, and is always there\n";
    for (const detail::Address& address : addresses)
        std::cout << address.host() << " gets " << choice_for(address, forced) << '\n';
    return 0;
}

} // namespace tool
