#include "connection/ports.hpp"

#include "support/resolver.hpp"
#include "support/transport_choice.hpp"

namespace uvrdma::detail {
namespace {

// TCP and RDMA number their ports apart, as do IPv4 and IPv6, so a number that is free in one may be taken in another.
constexpr int tries_for_a_free_port = 32;

/// Whether the address is simply not to be had on this machine, as opposed to taken or forbidden.
bool is_absent(const Error& error) {
    return error == std::errc::no_such_device || error == std::errc::address_not_available ||
           error == std::errc::address_family_not_supported;
}

Ports open_once(SessionCore& session, const std::vector<Address>& addresses, const Options& options,
                PortEvents& events) {
    Ports ports{.open = {}, .address = {}, .number = addresses.front().port()};
    const bool automatic = options.transport == Transport::automatic;
    Error first_failure;
    for (const Address& address : addresses) {
        bool beside_iwarp_device = false;
        for (const Transport transport : {Transport::verbs, Transport::software}) {
            const bool is_spare = automatic && transport == Transport::verbs;
            if ((!automatic && transport != options.transport) || (is_spare && why_not_verbs(address))) continue;
            try {
                auto port = session.fabric(transport).listen(
                    {options, address.with_port(ports.number), beside_iwarp_device}, events);
                ports.number = port->number();
                beside_iwarp_device = port->may_hold_tcp_port();
                if (ports.open.empty()) ports.address = address.with_port(ports.number).to_string();
                ports.open.push_back(std::move(port));
            } catch (const Error& error) {
                if (!is_absent(error)) throw;
                if (!is_spare && !first_failure) first_failure = error;
            }
        }
    }
    if (ports.open.empty()) throw Error(first_failure);
    return ports;
}

} // namespace

Ports open_ports(SessionCore& session, std::string_view address, const Options& options, PortEvents& events) {
    const HostAndPort name = parse_address(address);
    const std::vector<Address> addresses =
        name.host.empty() ? std::vector{Address::any(AF_INET, name.port), Address::any(AF_INET6, name.port)}
                          : resolve(session.loop()->uv(), name);
    for (int tries = 1;; ++tries) {
        try {
            Ports ports = open_once(session, addresses, options, events);
            if (name.host.empty()) ports.address = ":" + std::to_string(ports.number);
            return ports;
        } catch (const Error& error) {
            if (name.port != 0 || error != std::errc::address_in_use || tries == tries_for_a_free_port) throw;
        }
    }
}

} // namespace uvrdma::detail
