#include "net/interfaces.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"

#include <algorithm>
#include <memory>
#include <span>

namespace uvrdma::detail {

std::vector<NetworkInterface> network_interfaces() {
    uv_interface_address_t* list = nullptr;
    int count = 0;
    if (const int status = uv_interface_addresses(&list, &count)) throw libuv_error(status, "listing the interfaces");
    const auto free_list = [count](uv_interface_address_t* first) { uv_free_interface_addresses(first, count); };
    const std::unique_ptr<uv_interface_address_t, decltype(free_list)> owner(list, free_list);
    std::vector<NetworkInterface> found;
    for (const uv_interface_address_t& entry : std::span(list, static_cast<std::size_t>(count))) {
        found.push_back({entry.name, Address(reinterpret_cast<const sockaddr*>(&entry.address))});
    }
    return found;
}

NetworkInterface find_interface(const std::string& name_or_address, int family) {
    const std::vector<NetworkInterface> all = network_interfaces();
    const auto address = Address::numeric(name_or_address, 0);
    const auto named = std::find_if(all.begin(), all.end(), [&](const NetworkInterface& entry) {
        if (address) return entry.address.host_without_scope() == address->host_without_scope();
        return entry.name == name_or_address;
    });
    if (named == all.end()) {
        throw Error(std::errc::address_not_available,
                    "no interface that is up has the name or address \"" + printable(name_or_address) + "\"");
    }
    if (named->address.family() == family) return *named;
    for (const NetworkInterface& entry : all) {
        if (entry.name == named->name && entry.address.family() == family) return entry;
    }
    throw Error(std::errc::address_not_available,
                "the interface " + named->name + " has no " + (family == AF_INET ? "IPv4" : "IPv6") + " address");
}

} // namespace uvrdma::detail
