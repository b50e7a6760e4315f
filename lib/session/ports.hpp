#pragma once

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
/// device that appears while a wildcard listener's TCP port is taken.
class Ports {
public:
    /// Listens on every transport and address that `address` and `options` stand for. Throws an Error.
    Ports(SessionCore& session, std::string_view address, const Options& options, PortEvents& events);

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
        std::unique_ptr<Port> port; ///< On the forced transport, or else on the fallback.
        std::map<Transport, DevicePorts> devices;
    };

    void open_all(const std::vector<Address>& addresses);
    void open_device_ports(Binding& binding);
    void open_device_ports(Binding& binding, const TransportEntry& entry);
    void open_device_port(Binding& binding, Transport transport, DevicePort& device);
    void move_fallback_port(Binding& binding);
    template <class Step> bool try_or_note(std::string_view subject, Step&& step);
    bool refresh();

    SessionCore& session_;
    const Options& options_;
    PortEvents& events_;
    std::string address_;
    std::uint16_t number_ = 0;
    std::list<Binding> bindings_;
    std::vector<Error> troubles_;  ///< Of the latest round of opening.
    std::set<std::string> logged_; ///< Those of the round before, which are not logged again.
    std::optional<HostWatch::Subscription> subscription_;
};

} // namespace uvrdma::detail
