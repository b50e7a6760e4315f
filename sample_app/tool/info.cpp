#include "devices.hpp"
#include "look_up.hpp"
#include "program.hpp"
#include "support/transport_choice.hpp"

#include <iostream>

namespace tool {
namespace {

constexpr const char* usage = R"(usage: uvrdma info [ADDRESS]

Lists the RDMA devices with their ports, addresses and limits, and names what is wrong and its cure.
With an ADDRESS (host:port, or a host alone), says which transport it would get, and why.)";

std::string choice_for(const detail::Address& address, Transport forced) {
    if (forced == Transport::software) return "software, because UVRDMA_TRANSPORT says so";
    const char* objection = detail::why_not_verbs(address);
    const Way way = objection ? Way{false, objection} : way_to(address);
    if (way.has_device) return "verbs, because " + way.reason;
    return (forced == Transport::verbs ? "none, because UVRDMA_TRANSPORT demands verbs and " : "software, because ") +
           way.reason;
}

/// The port has no say in the choice.
std::string with_port(const std::string& text) {
    if (const auto bare = detail::Address::numeric(text, 1)) return bare->to_string();
    return text.find(':') == std::string::npos || text.ends_with(']') ? text + ":1" : text;
}

} // namespace

int info(std::span<char*> words) {
    const std::vector<std::string> operands = parse({usage, 0, 1, {}}, words);
    const std::vector<detail::Address> addresses =
        operands.empty() ? std::vector<detail::Address>() : look_up(with_port(operands[0]));
    const Transport forced = detail::transport_from_environment();
    for (const std::string& fault : describe_devices(std::cout)) std::cout << "problem: " << fault << '\n';
    std::cout << "the software transport needs no device, and is always there\n";
    for (const detail::Address& address : addresses)
        std::cout << address.host() << " gets " << choice_for(address, forced) << '\n';
    return 0;
}

} // namespace tool
