#include "devices.hpp"

#include "quantities.hpp"
#include "support/interfaces.hpp"
#include "support/transport_choice.hpp"

#include <rdma/rdma_cma.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <set>
#include <span>

namespace tool {
namespace {

namespace fs = std::filesystem;
using uvrdma::detail::Address;
using Faults = std::vector<std::string>;
/// By device name and port number.
using Addresses = std::map<std::pair<std::string, int>, std::string>;

constexpr rlim_t comfortable_locked_memory = 8 << 20;
constexpr int resolve_timeout_ms = 2000;
constexpr const char* container_cure = "in a container, pass the devices in (--device /dev/infiniband --network host)";

/// An id whose calls block. Null if RDMA cannot be used.
std::unique_ptr<rdma_cm_id, int (*)(rdma_cm_id*)> make_id() {
    rdma_cm_id* id = nullptr;
    return {rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0 ? id : nullptr, rdma_destroy_id};
}

std::set<std::string> entries_of(const fs::path& folder) {
    std::set<std::string> names;
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(folder, absent)) names.insert(entry.path().filename());
    return names;
}

std::string node_of(const std::string& device) {
    const fs::path folder = "/sys/class/infiniband_verbs";
    for (const std::string& node : entries_of(folder)) {
        std::string owner;
        if (std::ifstream(folder / node / "ibdev") >> owner && owner == device) return node;
    }
    return {};
}

/// Empty if the node can be used.
std::string fault_of_node(const std::string& node, const std::string& module) {
    const std::string path = "/dev/infiniband/" + node;
    if (node.empty()) return "the kernel gives programs no access to it: run \"modprobe " + module + "\"";
    if (access(path.c_str(), R_OK | W_OK) == 0) return {};
    if (errno == ENOENT) return path + " is missing: " + container_cure + "; else run \"modprobe " + module + "\"";
    return "no permission to open " + path + ": install rdma-core's udev rules, or run \"chmod 666 " + path + "\"";
}

/// Binding asks the kernel itself, and so covers IPoIB, RoCE and iWARP alike.
Addresses find_addresses() {
    Addresses found;
    for (auto& [name, address] : uvrdma::detail::network_interfaces()) {
        const auto id = make_id();
        if (!id || uvrdma::detail::why_not_verbs(address) || rdma_bind_addr(id.get(), address.get()) != 0 || !id->verbs)
            continue;
        std::string& list = found[{ibv_get_device_name(id->verbs->device), id->port_num}];
        list += (list.empty() ? "" : ", ") + address.host() + " (" + name + ")";
    }
    return found;
}

void describe_port(std::ostream& out, ibv_context* context, std::uint8_t number, Addresses& addresses, Faults& faults) {
    ibv_port_attr port{};
    if (ibv_query_port(context, number, &port) != 0) return;
    const std::string device = ibv_get_device_name(context->device);
    const std::string label = "port " + std::to_string(number);
    const std::string& own = addresses[{device, number}];
    const bool is_infiniband = port.link_layer != IBV_LINK_LAYER_ETHERNET;
    const bool is_iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
    out << "  " << label << ": "
        << (is_iwarp        ? "iWARP"
            : is_infiniband ? "InfiniBand"
                            : "RoCE")
        << ", " << ibv_port_state_str(port.state) << ", MTU " << (128 << port.active_mtu)
        << "\n    addresses: " << (own.empty() ? "none" : own) << '\n';
    if (port.state != IBV_PORT_ACTIVE) {
        faults.push_back(device + " " + label + " is down: check the cable, and " +
                         (is_infiniband ? "that a subnet manager (opensm) runs" : "run \"ip link set INTERFACE up\""));
    } else if (own.empty() && make_id()) {
        faults.push_back(device + " " + label +
                         " has no IP address: " + (is_infiniband ? "load IPoIB (modprobe ib_ipoib), then " : "") +
                         "run \"ip address add ADDRESS/PREFIX dev INTERFACE\"");
    }
}

void describe_device(std::ostream& out, ibv_device* device, Addresses& addresses, Faults& faults) {
    const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(ibv_open_device(device), ibv_close_device);
    ibv_device_attr limits{};
    if (!context || ibv_query_device(context.get(), &limits) != 0) {
        return faults.push_back(std::string(ibv_get_device_name(device)) + " cannot be opened (" +
                                std::generic_category().message(errno) + "): " + container_cure + "; else see dmesg");
    }
    out << ibv_get_device_name(device) << "\n  limits: " << limits.max_qp << " connections, " << limits.max_qp_wr
        << " requests and " << limits.max_qp_rd_atom << " reads in flight on each, " << limits.max_mr
        << " registrations\n"
        << "  atomics: " << (limits.atomic_cap != IBV_ATOMIC_NONE ? "yes" : "no")
        << ", multicast: " << (limits.max_mcast_grp > 0 ? "yes" : "no") << '\n';
    for (int number = 1; number <= limits.phys_port_cnt; ++number) {
        describe_port(out, context.get(), static_cast<std::uint8_t>(number), addresses, faults);
    }
}

void describe_locked_memory(std::ostream& out, Faults& faults) {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const std::string size =
        limit.rlim_cur == RLIM_INFINITY ? "unlimited" : format_size(static_cast<double>(limit.rlim_cur));
    out << "locked-memory limit: " << size << '\n';
    if (limit.rlim_cur >= comfortable_locked_memory) return;
    faults.push_back(
        "the locked-memory limit of " + size +
        " is low: raise it in limits.conf, with LimitMEMLOCK=, or for a container with --ulimit memlock=-1");
}

} // namespace

std::vector<std::string> describe_devices(std::ostream& out) {
    const std::set<std::string> known_to_kernel = entries_of("/sys/class/infiniband");
    if (known_to_kernel.empty()) {
        return {std::string("no RDMA device: load the adapter's driver, or make a software one with \"rdma link add "
                            "rxe0 type rxe netdev INTERFACE\"; ") +
                container_cure};
    }
    Faults faults;
    if (const std::string fault = fault_of_node("rdma_cm", "rdma_ucm"); !fault.empty()) faults.push_back(fault);
    int count = 0;
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count), ibv_free_device_list);
    std::map<std::string, ibv_device*> usable;
    for (ibv_device* device : std::span(list.get(), static_cast<std::size_t>(count)))
        usable[ibv_get_device_name(device)] = device;
    Addresses addresses = find_addresses();
    for (const std::string& name : known_to_kernel) {
        std::string fault = fault_of_node(node_of(name), "ib_uverbs");
        if (fault.empty() && !usable.contains(name)) fault = "no provider library drives it: install ibverbs-providers";
        if (fault.empty()) {
            describe_device(out, usable[name], addresses, faults);
        } else {
            faults.push_back(fault.insert(0, name + ": "));
        }
    }
    describe_locked_memory(out, faults);
    return faults;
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
