#include "adapter.hpp"

#include "devices.hpp"

#include <uvrdma/verbs.hpp>

#include <fmt/format.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>

namespace tool {
namespace {

std::string driver_of(const ibv_device& device) {
    const std::filesystem::path folder = device.ibdev_path;
    std::error_code no_hardware;
    std::string name = std::filesystem::read_symlink(folder / "device/driver", no_hardware).filename();
    // A device that the kernel emulates has no hardware driver, but its description names the emulation.
    if (name.empty()) std::getline(std::ifstream(folder / "node_desc"), name);
    return name.empty() ? "unknown" : name;
}

} // namespace

const char* fabric_of(const ibv_context& context, const ibv_port_attr& port) {
    if (context.device->transport_type == IBV_TRANSPORT_IWARP) return "iWARP";
    return port.link_layer == IBV_LINK_LAYER_ETHERNET ? "RoCE" : "InfiniBand";
}

int mtu_in_bytes(const ibv_port_attr& port) {
    // The values of ibv_mtu count doublings, from 1 for 256 bytes.
    return 128 << port.active_mtu;
}

DeviceLimits limits_of(const ibv_device_attr& device) {
    return {.connections = device.max_qp,
            .requests = device.max_qp_wr,
            .reads = device.max_qp_rd_atom,
            .registrations = device.max_mr,
            .has_atomics = device.atomic_cap != IBV_ATOMIC_NONE,
            .has_multicast = device.max_mcast_grp > 0};
}

std::uint64_t locked_memory_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? unlimited_memory : limit.rlim_cur;
}

std::string describe_adapter(const uvrdma::Endpoint& endpoint) {
    if (endpoint.transport() != uvrdma::Transport::verbs) return software_adapter;
    const uvrdma::verbs::Objects objects = uvrdma::verbs::objects(endpoint);
    ibv_context& context = *objects.pd->context;
    ibv_device_attr limits{};
    ibv_port_attr port{};
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    // A query that fails leaves zeros, which belong in the report too.
    ibv_query_device(&context, &limits);
    ibv_query_port(&context, objects.id->port_num, &port);
    ibv_query_qp(objects.qp, &attributes, IBV_QP_CAP, &creation);

    std::string text =
        fmt::format("device: {}, {}, MTU {}, vendor {:#x}, part {:#x}\n", endpoint.device(), fabric_of(context, port),
                    mtu_in_bytes(port), limits.vendor_id, limits.vendor_part_id);
    text += fmt::format("driver: {}, firmware {}\n", driver_of(*context.device), limits.fw_ver);
    text += describe_limits(limits_of(limits)) + "\n";
    text += describe_features(limits_of(limits)) + "\n";
    const ibv_qp_cap& granted = creation.cap;
    text += fmt::format("granted: {} sends, {} receives, {} bytes inline; locked memory {}\n", granted.max_send_wr,
                        granted.max_recv_wr, granted.max_inline_data, describe_memory_limit(locked_memory_limit()));
    return text;
}

} // namespace tool
