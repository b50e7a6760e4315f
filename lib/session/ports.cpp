#include "session/ports.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "net/interfaces.hpp"
#include "net/resolver.hpp"
#include "transport/choice.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

// TCP and RDMA number their ports apart, as do IPv4 and IPv6, so a number that is free in one may be taken in another.
constexpr int tries_for_a_free_port = 32;

/// Whether the address is simply not to be had on this machine, as opposed to taken or forbidden.
bool is_absent(const Error& error) {
    return error == std::errc::no_such_device || error == std::errc::address_not_available ||
           error == std::errc::address_family_not_supported;
}

std::string not_serving_on(Transport transport) {
    return std::string("not serving on ") + to_string(transport);
}

bool may_get_a_device(const Address& address) {
    return std::ranges::any_of(preferred_transports(),
                               [&](const TransportEntry& entry) { return !entry.why_not_listen_on(address); });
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

Ports::Ports(SessionCore& session, std::string_view address, const Options& options, PortEvents& events,
             Switchboard& switchboard)
    : session_(session), options_(options), events_(events), switchboard_(switchboard) {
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
    address_ =
        name.host.empty() ? ":" + std::to_string(number_) : bindings_.front().address.with_port(number_).to_string();
    publish_adapters();

    if (std::ranges::any_of(bindings_, [this](const Binding& binding) { return needs_watching(binding); })) {
        subscription_.emplace(session.host_watch(), [this] { return refresh(); });
    }
}

void Ports::open_all(const std::vector<Address>& addresses) {
    number_ = addresses.front().port();
    troubles_.clear();
    Error first_failure;
    for (const Address& given : addresses) {
        const Address address = given.unmapped();
        try {
            // The fallback comes first: once a device listens, a port that another program holds would pass for the
            // device's.
            auto port = open_main_port(address.with_port(number_));
            if (port) number_ = port->number();
            bindings_.push_back({address, std::move(port), {}});
        } catch (const Error& error) {
            if (!is_absent(error)) throw;
            if (!first_failure) first_failure = error;
            continue;
        }
        update(bindings_.back());
    }
    if (bindings_.empty()) throw Error(first_failure);
    for (const Error& trouble : troubles_) {
        if (trouble == std::errc::address_in_use) throw Error(trouble);
    }
    if (number_ == 0) throw system_error(EADDRINUSE);
}

/// Null if each device needs a port of its own in place of this one.
std::unique_ptr<Port> Ports::open_main_port(const Address& address) try {
    const Transport transport = options_.transport == Transport::automatic ? fallback_transport() : options_.transport;
    return session_.fabrics().get(transport).listen({options_, address}, events_);
} catch (const Error& error) {
    if (options_.transport != adapters_transport() || !address.is_any() || error != std::errc::address_in_use) throw;
    return nullptr;
}

bool Ports::needs_device_ports(const Binding& binding) const {
    return options_.transport == Transport::automatic || !binding.port;
}

/// Runs `step`, and notes its failure unless that only means that there is nothing to serve.
template <class Step> bool Ports::try_or_note(std::string_view subject, Step&& step) {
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

void Ports::update(Binding& binding) {
    if (needs_device_ports(binding)) {
        open_device_ports(binding);
    } else if (needs_watching(binding)) {
        follow_forced_address(binding);
    }
}

void Ports::open_device_ports(Binding& binding) {
    for (const TransportEntry& entry : preferred_transports()) {
        if (!entry.why_not_listen_on(binding.address)) open_device_ports(binding, entry);
    }
}

void Ports::open_device_ports(Binding& binding, const TransportEntry& entry) {
    const std::string subject = not_serving_on(entry.transport);
    std::map<std::string, Address> wanted;
    if (!try_or_note(subject, [&] { session_.fabrics().get(entry.transport); })) return;
    if (!try_or_note("not taking up new addresses", [&] { wanted = addresses_under(binding.address); })) return;

    DevicePorts& devices = binding.devices[entry.transport];
    for (auto& [name, device] : devices) {
        if (device.port) device.port->follow_address(false); // its interface is in its name
    }
    std::erase_if(devices, [&](const auto& named_device) {
        const auto& [name, device] = named_device;
        return !wanted.contains(name) || !device.port || !device.port->is_listening();
    });
    move_fallback_port(binding); // only a device that finds the TCP port taken shows that it needs it
    for (const auto& [name, address] : wanted) {
        if (devices.contains(name) || entry.why_not_listen_on(address)) continue;
        DevicePort& device = devices[name];
        device.address = address;
        if (try_or_note(subject, [&] { open_device_port(binding, entry.transport, device); })) continue;
        const bool took_tcp_port = device.holds_tcp_port;
        devices.erase(name);
        if (took_tcp_port) move_fallback_port(binding);
    }
}

void Ports::open_device_port(Binding& binding, Transport transport, DevicePort& device) {
    const auto free_tcp_port = [this, &binding, &device] {
        device.holds_tcp_port = true;
        move_fallback_port(binding);
    };
    const PortSettings settings{options_, device.address.with_port(number_), free_tcp_port};
    device.port = session_.fabrics().get(transport).listen(settings, events_);
    number_ = device.port->number();
}

/// A socket on the wildcard would clash with a device's TCP port, so beside one each other address gets its own.
void Ports::move_fallback_port(Binding& binding) {
    if (!binding.port) return;
    const Address bound = binding.address.with_port(number_);
    std::set<std::string> held;
    for (const auto& [transport, devices] : binding.devices) {
        for (const auto& [name, device] : devices) {
            if (device.holds_tcp_port) held.insert(name);
        }
    }
    try_or_note(not_serving_on(fallback_transport()), [&] {
        if (held.empty()) {
            binding.port->move_to({bound});
            return;
        }
        std::vector<Address> others;
        for (const auto& [name, address] : addresses_under(bound)) {
            if (!held.contains(name)) others.push_back(address);
        }
        binding.port->move_to(others);
    });
}

/// The kernel itself keeps a device's port on the wildcard up to date.
bool Ports::needs_watching(const Binding& binding) const {
    if (options_.transport == fallback_transport() || !may_get_a_device(binding.address)) return false;
    return needs_device_ports(binding) || !binding.address.is_any();
}

void Ports::follow_forced_address(Binding& binding) {
    try_or_note("not following the address", [&] {
        const std::string before = std::exchange(binding.place, addresses_under(binding.address).begin()->first);
        if (!before.empty()) binding.port->follow_address(before != binding.place);
    });
}

bool Ports::refresh() {
    troubles_.clear();
    for (Binding& binding : bindings_) update(binding);
    publish_adapters();
    const std::set<std::string> before = std::exchange(logged_, {});
    for (const Error& trouble : troubles_) {
        const bool is_first = logged_.insert(trouble.message()).second;
        if (is_first && !before.contains(trouble.message())) events_.on_trouble(trouble);
    }
    return !troubles_.empty();
}

void Ports::publish_adapters() {
    Switchboard::Adapters adapters;
    for (Binding& binding : bindings_) {
        for (const auto& [name, device] : binding.devices[adapters_transport()]) {
            adapters.addresses.push_back(device.address);
        }
    }
    if (!troubles_.empty()) {
        adapters.why_none = troubles_.front().message();
    } else if (bindings_.front().address.is_any()) {
        adapters.why_none = "no RDMA device has an address of the server's host";
    } else {
        adapters.why_none = "the server listens only on " + address_ + ", which no RDMA device has";
    }
    switchboard_.set_adapters(std::move(adapters));
}

} // namespace uvrdma::detail
