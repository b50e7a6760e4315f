#include "devices.hpp"

#include "adapter.hpp"
#include "net/interfaces.hpp"
#include "quantities.hpp"
#include "transport/verbs/device_faults.hpp"
#include "transport/verbs/reach.hpp"

#include <rdma/rdma_cma.h>
#include <sys/resource.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <set>
#include <span>

namespace tool {
namespace {

using namespace uvrdma::detail::verbs;
using uvrdma::detail::Address;
using uvrdma::detail::NetworkInterface;
using Faults = std::vector<std::string>;
/// By device name and port number.
using Addresses = std::map<std::pair<std::string, int>, std::vector<NetworkInterface>>;

constexpr rlim_t comfortable_locked_memory = 8 << 20;
constexpr int resolve_timeout_ms = 2000;

/// An id whose calls block. Null if RDMA cannot be used.
std::unique_ptr<rdma_cm_id, int (*)(rdma_cm_id*)> make_id() {
    rdma_cm_id* id = nullptr;
    // Asked for a node that is missing, librdmacm would wait 5 s for udev.
    const bool is_made = has_device_node("rdma_cm") && rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0;
    return {is_made ? id : nullptr, rdma_destroy_id};
}

/// Binding asks the kernel itself, and so covers IPoIB, RoCE and iWARP alike.
Addresses find_addresses() {
    Addresses found;
    for (NetworkInterface& entry : uvrdma::detail::network_interfaces()) {
        const auto id = make_id();
        if (!id || why_not_listen_on(entry.address)) continue;
        if (rdma_bind_addr(id.get(), entry.address.get()) != 0 || !id->verbs) continue;
        found[{ibv_get_device_name(id->verbs->device), id->port_num}].push_back(entry);
    }
    return found;
}

std::string list_of(const std::vector<NetworkInterface>& entries) {
    std::string list;
    for (const auto& [name, address] : entries) list += (list.empty() ? "" : ", ") + address.host() + " (" + name + ")";
    return list.empty() ? "none" : list;
}

void describe_port(std::ostream& out, ibv_context* context, std::uint8_t number, Addresses& addresses,
                   LocalPorts& ports) {
    ibv_port_attr port{};
    if (ibv_query_port(context, number, &port) != 0) return;
    const std::string device = ibv_get_device_name(context->device);
    const std::string label = "port " + std::to_string(number);
    const std::vector<NetworkInterface>& own = addresses[{device, number}];
    const bool is_infiniband = port.link_layer != IBV_LINK_LAYER_ETHERNET;
    out << "  " << label << ": " << fabric_of(*context, port) << ", " << ibv_port_state_str(port.state) << ", MTU "
        << (128 << port.active_mtu) << "\n    addresses: " << list_of(own) << '\n';
    if (port.state != IBV_PORT_ACTIVE) {
        ports.idle.push_back(
            device + " " + label + " is down: check the cable, and " +
            (is_infiniband ? "that a subnet manager (opensm) runs" : "run \"ip link set INTERFACE up\""));
    } else if (!own.empty()) {
        ports.ready.emplace(device + " " + label, own.front().address);
    } else if (make_id()) {
        ports.idle.push_back(device + " " + label +
                             " has no IP address: " + (is_infiniband ? "load IPoIB (modprobe ib_ipoib), then " : "") +
                             "run \"ip address add ADDRESS/PREFIX dev INTERFACE\"");
    }
}

void describe_device(std::ostream& out, ibv_device* device, Addresses& addresses, LocalPorts& ports) {
    const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(ibv_open_device(device), ibv_close_device);
    ibv_device_attr limits{};
    if (!context || ibv_query_device(context.get(), &limits) != 0) {
        return ports.faults.push_back(std::string(ibv_get_device_name(device)) + " cannot be opened (" +
                                      std::generic_category().message(errno) + "): " + container_cure +
                                      "; else see dmesg");
    }
    out << ibv_get_device_name(device) << "\n  " << describe_limits(limits) << "\n  " << describe_features(limits)
        << '\n';
    for (int number = 1; number <= limits.phys_port_cnt; ++number) {
        describe_port(out, context.get(), static_cast<std::uint8_t>(number), addresses, ports);
    }
}

/// Prints each device that can be opened.
LocalPorts survey(std::ostream& out) {
    LocalPorts ports;
    const std::set<std::string> known_to_kernel = kernel_devices();
    if (known_to_kernel.empty()) return ports;
    if (const std::string fault = fault_of_connection_manager(); !fault.empty()) ports.faults.push_back(fault);
    int count = 0;
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count), ibv_free_device_list);
    std::map<std::string, ibv_device*> usable;
    for (ibv_device* device : std::span(list.get(), static_cast<std::size_t>(count)))
        usable[ibv_get_device_name(device)] = device;
    Addresses addresses = find_addresses();
    for (const std::string& name : known_to_kernel) {
        if (const std::string fault = fault_of_device(name); !fault.empty()) {
            ports.faults.push_back(fault);
        } else if (usable.contains(name)) {
            describe_device(out, usable[name], addresses, ports);
        }
    }
    return ports;
}

void describe_locked_memory(std::ostream& out, Faults& faults) {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const std::string size = describe_limit(limit.rlim_cur);
    out << "locked-memory limit: " << size << '\n';
    if (limit.rlim_cur >= comfortable_locked_memory) return;
    faults.push_back(
        "the locked-memory limit of " + size +
        " is low: raise it in limits.conf, with LimitMEMLOCK=, or for a container with --ulimit memlock=-1");
}

} // namespace

std::vector<std::string> describe_devices(std::ostream& out) {
    if (kernel_devices().empty()) {
        std::string fault = "no RDMA device: load the adapter's driver, or make a software one with \"rdma link add "
                            "rxe0 type rxe netdev INTERFACE\"; ";
        return {fault.append(container_cure)};
    }
    const LocalPorts ports = survey(out);
    Faults faults = ports.faults;
    faults.insert(faults.end(), ports.idle.begin(), ports.idle.end());
    describe_locked_memory(out, faults);
    return faults;
}

LocalPorts find_local_ports() {
    std::ostream unwanted(nullptr);
    return survey(unwanted);
}

Way way_to(const Address& address) {
    const auto id = make_id();
    if (!id) return {false, "this machine has no usable RDMA device"};
    if (address.is_any()) return {true, "a listener on all interfaces takes both transports"};
    if (rdma_resolve_addr(id.get(), nullptr, Address(address).get(), resolve_timeout_ms) != 0 || !id->verbs) {
        return {false, "no RDMA device leads there (" + std::generic_category().message(errno) + ")"};
    }
    return {true, std::string("the device ") + ibv_get_device_name(id->verbs->device) + " leads there"};
}

} // namespace tool
