#include "session/ports.hpp"

#include "base/errors.hpp"
#include "net/interfaces.hpp"
#include "net/resolver.hpp"
#include "transport/choice.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

// TCP and RDMA number their ports apart, as do IPv4 and IPv6, so a number that is free in one may be taken in another.
constexpr int tries_for_a_free_port = 32;
constexpr const char* without_verbs = "not serving on verbs";

/// Whether the address is simply not to be had on this machine, as opposed to taken or forbidden.
bool is_absent(const Error& error) {
    return error == std::errc::no_such_device || error == std::errc::address_not_available ||
           error == std::errc::address_family_not_supported;
}

/// The machine's addresses that `bound` stands for, by interface and host.
std::map<std::string, Address> addresses_under(const Address& bound) {
    std::map<std::string, Address> found;
    std::set<std::string> hosts;
    try {
        for (const auto& [name, address] : network_interfaces()) {
            const bool is_covered =
                bound.is_any() ? address.family() == bound.family() : address.host() == bound.host();
            if (!is_covered || !hosts.insert(address.host()).second) continue;
            found.emplace(name + " " + address.host(), address.with_port(bound.port()));
        }
    } catch (const Error& error) {
        // A sandbox may forbid the list for good, and then the address itself has to do.
        if (error != std::errc::address_family_not_supported) throw;
        found.emplace(bound.host(), bound);
    }
    // An interface without a carrier is not listed, but can be listened on.
    if (found.empty() && !bound.is_any()) found.emplace(bound.host(), bound);
    return found;
}

} // namespace

Ports::Ports(SessionCore& session, std::string_view address, const Options& options, PortEvents& events)
    : session_(session), options_(options), events_(events) {
    const HostAndPort name = parse_address(address);
    const std::vector<Address> addresses =
        name.host.empty() ? std::vector{Address::any(AF_INET, name.port), Address::any(AF_INET6, name.port)}
                          : resolve(session.loop()->uv(), name);
    for (int tries = 1; bindings_.empty(); ++tries) {
        try {
            open_all(addresses);
        } catch (const Error& error) {
            if (name.port != 0 || error != std::errc::address_in_use || tries == tries_for_a_free_port) throw;
            bindings_.clear();
        }
    }
    address_ = name.host.empty() ? ":" + std::to_string(number_) : bindings_.front().address.to_string();

    const auto may_get_verbs = [](const Binding& binding) { return !why_not_verbs(binding.address); };
    if (options.transport == Transport::automatic && std::ranges::any_of(bindings_, may_get_verbs)) {
        subscription_.emplace(session.host_watch(), [this] { return refresh(); });
    }
}

void Ports::open_all(const std::vector<Address>& addresses) {
    const bool automatic = options_.transport == Transport::automatic;
    number_ = addresses.front().port();
    troubles_.clear();
    Error first_failure;
    for (const Address& given : addresses) {
        const Address address = given.unmapped();
        try {
            // TCP comes first: once a device listens, a port that another program holds would pass for the device's.
            Fabric& fabric = session_.fabric(automatic ? Transport::software : options_.transport);
            auto port = fabric.listen({options_, address.with_port(number_)}, events_);
            number_ = port->number();
            bindings_.push_back({address.with_port(number_), std::move(port), {}});
        } catch (const Error& error) {
            if (!is_absent(error)) throw;
            if (!first_failure) first_failure = error;
            continue;
        }
        if (automatic) open_device_ports(bindings_.back());
    }
    if (bindings_.empty()) throw Error(first_failure);
    for (const Error& trouble : troubles_) {
        if (trouble == std::errc::address_in_use) throw Error(trouble);
    }
}

/// Runs `step`, and notes its failure unless that only means that there is nothing to serve.
template <class Step> bool Ports::attempt(const char* subject, Step&& step) {
    try {
        step();
        return true;
    } catch (const UnusableDevice& error) {
        troubles_.push_back(in_context(subject, error));
    } catch (const Error& error) {
        if (!is_absent(error)) troubles_.push_back(in_context(subject, error));
    }
    return false;
}

void Ports::open_device_ports(Binding& binding) {
    if (why_not_verbs(binding.address)) return;
    std::map<std::string, Address> wanted;
    if (!attempt(without_verbs, [&] { session_.fabric(Transport::verbs); })) return;
    if (!attempt("not taking up new addresses", [&] { wanted = addresses_under(binding.address); })) return;

    std::erase_if(binding.devices, [&](const auto& entry) {
        return !wanted.contains(entry.first) || !entry.second.port || !entry.second.port->is_listening();
    });
    move_tcp_port(binding); // only a device that finds the TCP port taken shows that it needs it
    for (const auto& [key, address] : wanted) {
        if (binding.devices.contains(key) || why_not_verbs(address)) continue;
        DevicePort& device = binding.devices[key];
        device.address = address;
        if (attempt(without_verbs, [&] { open_device_port(binding, device); })) continue;
        const bool took_tcp_port = device.holds_tcp_port;
        binding.devices.erase(key);
        if (took_tcp_port) move_tcp_port(binding);
    }
}

void Ports::open_device_port(Binding& binding, DevicePort& device) {
    const auto free_tcp_port = [this, &binding, &device] {
        device.holds_tcp_port = true;
        move_tcp_port(binding);
    };
    device.port = session_.fabric(Transport::verbs).listen({options_, device.address, free_tcp_port}, events_);
}

/// A socket on the wildcard would clash with a device's TCP port, so beside one each other address gets its own.
void Ports::move_tcp_port(Binding& binding) {
    std::set<std::string> held;
    for (const auto& [key, device] : binding.devices) {
        if (device.holds_tcp_port) held.insert(key);
    }
    attempt("not serving on software", [&] {
        if (held.empty()) return binding.port->move_to({binding.address});
        std::vector<Address> others;
        for (const auto& [key, address] : addresses_under(binding.address)) {
            if (!held.contains(key)) others.push_back(address);
        }
        binding.port->move_to(others);
    });
}

bool Ports::refresh() {
    troubles_.clear();
    for (Binding& binding : bindings_) open_device_ports(binding);
    const std::set<std::string> before = std::exchange(logged_, {});
    for (const Error& trouble : troubles_) {
        const bool is_first = logged_.insert(trouble.message()).second;
        if (is_first && !before.contains(trouble.message())) events_.on_trouble(trouble);
    }
    return !troubles_.empty();
}

} // namespace uvrdma::detail
