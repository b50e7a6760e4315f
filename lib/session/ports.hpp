#pragma once

#include "session/adapter_move/switchboard.hpp"
#include "session/session_core.hpp"
#include "transport/table.hpp"

#include <map>
#include <set>

namespace uvrdma::detail {

/// The ports of one listener, all with the same number.
///
/// A listener that is free to choose has a port on the fallback transport, and a device port for each address that a
/// usable device serves. It follows the machine as addresses and devices come and go. One device port on the wildcard
/// would not do: it would also take the clients of devices that this process cannot use, and Linux disables an iWARP
/// device that appears while a wildcard listener's TCP port is taken. A listener that is forced to a
/// device does have such a port, unless iWARP devices in several network namespaces clash on it.
class Ports {
public:
    /// Listens on every transport and address that `address` and `options` stand for. It keeps `switchboard` told of
    /// its adapters. Throws an Error.
    Ports(SessionCore& session, std::string_view address, const Options& options, PortEvents& events,
          Switchboard& switchboard);

    const std::string& address() const { return address_; }
    std::uint16_t number() const { return number_; }

private:
    struct DevicePort {
        Address address;
        std::unique_ptr<Port> port;
        bool holds_tcp_port = false; ///< The device then also serves the clients of the fallback transport.
    };

    /// By interface and host.
    using DevicePorts = std::map<std::string, DevicePort>;

    /// One of the addresses that the user's text stands for.
    struct Binding {
        Address address;
        std::unique_ptr<Port> port; ///< On the forced transport, or else on the fallback. It may be null.
        std::map<Transport, DevicePorts> devices;
        std::string place{}; ///< Where the address of a forced port was at the last check, as a name in `DevicePorts`.
    };

    void open_all(const std::vector<Address>& addresses);
    std::unique_ptr<Port> open_main_port(const Address& address);
    bool needs_device_ports(const Binding& binding) const;
    void update(Binding& binding);
    void open_device_ports(Binding& binding);
    void open_device_ports(Binding& binding, const TransportEntry& entry);
    void open_device_port(Binding& binding, Transport transport, DevicePort& device);
    void move_fallback_port(Binding& binding);
    template <class Step> bool try_or_note(std::string_view subject, Step&& step);
    bool needs_watching(const Binding& binding) const;
    void follow_forced_address(Binding& binding);
    bool refresh();
    void publish_adapters();

    SessionCore& session_;
    const Options& options_;
    PortEvents& events_;
    Switchboard& switchboard_;
    std::string address_;
    std::uint16_t number_ = 0;
    std::list<Binding> bindings_;
    std::vector<Error> troubles_;  ///< Of the latest round of opening.
    std::set<std::string> logged_; ///< Those of the round before, which are not logged again.
    std::optional<HostWatch::Subscription> subscription_;
};

} // namespace uvrdma::detail
