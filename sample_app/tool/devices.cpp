#include "devices.hpp"

#include "adapter.hpp"
#include "net/interfaces.hpp"
#include "transport/verbs/device_faults.hpp"

#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <set>
#include <span>

namespace tool {
namespace {

using namespace uvrdma::detail::verbs;
using uvrdma::detail::NetworkInterface;
/// The key is a device's name and the number of one of its ports.
using AddressesByPort = std::map<std::pair<std::string, int>, std::vector<NetworkInterface>>;

constexpr std::uint64_t comfortable_locked_memory = 8 << 20;
constexpr int resolve_timeout_ms = 2000;

/// Makes an ID of the connection manager, whose calls block. Returns null if RDMA cannot be used.
std::unique_ptr<rdma_cm_id, int (*)(rdma_cm_id*)> make_connection_id() {
    rdma_cm_id* id = nullptr;
    // Asked for a node that is missing, librdmacm would wait 5 s for udev.
    const bool is_made = has_device_node("rdma_cm") && rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0;
    return {is_made ? id : nullptr, rdma_destroy_id};
}

/// Binding to an address makes the kernel name its device, which works for InfiniBand, RoCE and iWARP alike.
AddressesByPort find_addresses() {
    AddressesByPort found;
    for (NetworkInterface& entry : uvrdma::detail::network_interfaces()) {
        const auto id = make_connection_id();
        if (!id || why_no_device_serves(entry.address)) continue;
        if (rdma_bind_addr(id.get(), entry.address.get()) != 0 || !id->verbs) continue;
        found[{ibv_get_device_name(id->verbs->device), id->port_num}].push_back(entry);
    }
    return found;
}

const char* cure_for_port_down(bool is_infiniband) {
    if (is_infiniband) return "check the cable, and that a subnet manager (opensm) runs";
    return "check the cable, and run \"ip link set INTERFACE up\"";
}

std::string cure_for_missing_address(bool is_infiniband) {
    const std::string preparation = is_infiniband ? "load IPoIB (modprobe ib_ipoib), then " : "";
    return preparation + "run \"ip address add ADDRESS/PREFIX dev INTERFACE\"";
}

/// Adds the port to the last of `ports.devices`, and to the ready or the idle ones.
void inspect_port(ibv_context* context, std::uint8_t number, AddressesByPort& addresses, LocalPorts& ports) {
    ibv_port_attr port{};
    if (ibv_query_port(context, number, &port) != 0) return;
    const std::string device = ibv_get_device_name(context->device);
    const std::string label = "port " + std::to_string(number);
    const std::vector<NetworkInterface>& port_addresses = addresses[{device, number}];
    PortReport report{number, fabric_of(*context, port), ibv_port_state_str(port.state), mtu_in_bytes(port), {}};
    for (const auto& [name, address] : port_addresses) report.addresses.push_back({address.host(), name});
    ports.devices.back().ports.push_back(std::move(report));

    const std::string full_name = device + " " + label;
    const bool is_infiniband = port.link_layer != IBV_LINK_LAYER_ETHERNET;
    if (port.state != IBV_PORT_ACTIVE) {
        ports.idle.push_back(full_name + " is down: " + cure_for_port_down(is_infiniband));
    } else if (!port_addresses.empty()) {
        ports.ready.emplace(full_name, port_addresses.front().address);
    } else if (make_connection_id()) {
        // Without the connection manager no address can be found, and that is reported as a fault of its own.
        ports.idle.push_back(full_name + " has no IP address: " + cure_for_missing_address(is_infiniband));
    }
}

void inspect_device(ibv_device* device, AddressesByPort& addresses, LocalPorts& ports) {
    const std::string name = ibv_get_device_name(device);
    const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(ibv_open_device(device), ibv_close_device);
    ibv_device_attr limits{};
    if (!context || ibv_query_device(context.get(), &limits) != 0) {
        const std::string cause = std::generic_category().message(errno);
        ports.faults.push_back(name + " cannot be opened (" + cause + "): " + container_cure + "; else see dmesg");
        return;
    }
    ports.devices.push_back({name, limits_of(limits), {}});
    for (int number = 1; number <= limits.phys_port_cnt; ++number) {
        inspect_port(context.get(), static_cast<std::uint8_t>(number), addresses, ports);
    }
}

} // namespace

LocalPorts find_local_ports() {
    LocalPorts ports;
    const std::set<std::string> known_to_kernel = kernel_devices();
    if (known_to_kernel.empty()) return ports;
    const std::string manager_fault = fault_of_connection_manager();
    if (!manager_fault.empty()) ports.faults.push_back(manager_fault);

    int count = 0;
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count), ibv_free_device_list);
    std::map<std::string, ibv_device*> usable;
    for (ibv_device* device : std::span(list.get(), static_cast<std::size_t>(count))) {
        usable[ibv_get_device_name(device)] = device;
    }

    AddressesByPort addresses = find_addresses();
    for (const std::string& name : known_to_kernel) {
        const std::string fault = fault_of_device(name);
        if (!fault.empty()) {
            ports.faults.push_back(fault);
        } else if (usable.contains(name)) {
            inspect_device(usable[name], addresses, ports);
        }
    }
    return ports;
}

MachineReport inspect_machine() {
    if (kernel_devices().empty()) {
        std::string fault = "no RDMA device: load the adapter's driver, or make a software one with \"rdma link add "
                            "rxe0 type rxe netdev INTERFACE\"; ";
        return {.faults = {fault.append(container_cure)}};
    }
    const LocalPorts ports = find_local_ports();
    const std::uint64_t limit = locked_memory_limit();
    MachineReport machine{ports.devices, limit, ports.faults};
    machine.faults.insert(machine.faults.end(), ports.idle.begin(), ports.idle.end());
    if (limit < comfortable_locked_memory) {
        machine.faults.push_back(
            "the locked-memory limit of " + describe_memory_limit(limit) +
            " is low: raise it in limits.conf, with LimitMEMLOCK=, or for a container with --ulimit memlock=-1");
    }
    return machine;
}

DeviceRoute find_device_route(const Address& address) {
    const auto id = make_connection_id();
    if (!id) return {false, "this machine has no usable RDMA device"};
    if (address.is_any()) return {true, "a listener on all interfaces takes both transports"};
    if (rdma_resolve_addr(id.get(), nullptr, Address(address).get(), resolve_timeout_ms) != 0 || !id->verbs) {
        return {false, "no RDMA device leads there (" + std::generic_category().message(errno) + ")"};
    }
    return {true, std::string("the device ") + ibv_get_device_name(id->verbs->device) + " leads there"};
}

} // namespace tool
