#include "transport/verbs/device_faults.hpp"

#include "base/errors.hpp"
#include "loop/descriptor.hpp"
#include "loop/system_errors.hpp"
#include "transport/fabric.hpp"

#include <infiniband/verbs.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>

namespace uvrdma::detail::verbs {
namespace {

namespace fs = std::filesystem;

constexpr const char* device_folder = "/sys/class/infiniband";
constexpr const char* control_groups_limit = "the limit of the process's control group is reached: raise rdma.max";

std::string path_of(const std::string& node) {
    return fs::path(device_node_folder) / node;
}

std::set<std::string> entries_of(const fs::path& folder) {
    std::set<std::string> names;
    std::error_code failed;
    for (fs::directory_iterator entry(folder, failed); entry != fs::directory_iterator(); entry.increment(failed)) {
        names.insert(entry->path().filename());
    }
    return names;
}

std::string node_of(const std::string& device) {
    const fs::path folder = "/sys/class/infiniband_verbs";
    for (const std::string& node : entries_of(folder)) {
        std::string owner;
        std::ifstream file(folder / node / "ibdev");
        if (file >> owner && owner == device) return node;
    }
    return {};
}

std::string fault_of_node(const std::string& node, const std::string& module) {
    const std::string path = path_of(node);
    if (node.empty()) return "the kernel gives programs no access to it: run \"modprobe " + module + "\"";
    if (eaccess(path.c_str(), R_OK | W_OK) == 0) return {};
    if (errno == ENOENT) return path + " is missing: " + container_cure + "; else run \"modprobe " + module + "\"";
    if (errno == EPERM) return "no permission to open " + path + ", by its control group: " + container_cure;
    return "no permission to open " + path + ": install rdma-core's udev rules, or run \"chmod 666 " + path + "\"";
}

using DeviceList = std::unique_ptr<ibv_device*, void (*)(ibv_device**)>;

bool has_provider(const std::string& name) {
    int count = 0;
    const DeviceList list(ibv_get_device_list(&count), ibv_free_device_list);
    return std::any_of(list.get(), list.get() + count,
                       [&](ibv_device* device) { return name == ibv_get_device_name(device); });
}

bool is_kept_out_by_control_group() {
    int count = 0;
    const DeviceList list(ibv_get_device_list(&count), ibv_free_device_list);
    return std::any_of(list.get(), list.get() + count, [](ibv_device* device) {
        ibv_context* const context = ibv_open_device(device);
        if (context) ibv_close_device(context);
        return !context && errno == EAGAIN;
    });
}

} // namespace

bool has_device_node(const char* name) {
    return access(path_of(name).c_str(), F_OK) == 0;
}

std::set<std::string> kernel_devices() {
    return entries_of(device_folder);
}

std::string fault_of_connection_manager() {
    return fault_of_node("rdma_cm", "rdma_ucm");
}

std::string fault_of_device(const std::string& name) {
    std::string fault = fault_of_node(node_of(name), "ib_uverbs");
    if (fault.empty() && !has_provider(name)) fault = "no provider library drives it: install ibverbs-providers";
    if (fault.empty()) return {};
    return name + ": " + fault;
}

Error device_error(int number, std::string_view call) {
    if (number != EAGAIN) return system_error(number, call);
    const Error error(std::errc::resource_unavailable_try_again, control_groups_limit);
    return call.empty() ? error : in_context(call, error);
}

void require_spare_descriptors() {
    std::array<Descriptor, 4> spares;
    for (Descriptor& spare : spares) {
        spare = Descriptor(eventfd(0, EFD_CLOEXEC));
        if (!spare && (errno == EMFILE || errno == ENFILE)) throw system_error(errno, "opening the RDMA devices");
    }
}

void explain_missing_device() {
    // Without a spare descriptor to read it with, the folder would seem empty.
    if (access(device_folder, F_OK) == 0) require_spare_descriptors();
    const std::set<std::string> devices = kernel_devices();
    if (devices.empty()) {
        throw Error(std::errc::no_such_device, "this machine has no RDMA device (\"rdma link\" lists them)");
    }
    std::string fault = fault_of_connection_manager();
    for (const std::string& name : devices) {
        if (fault.empty()) fault = fault_of_device(name);
    }
    if (fault.empty() && is_kept_out_by_control_group()) fault = control_groups_limit;
    if (fault.empty()) fault = "its driver refuses to open it (see dmesg)";
    throw UnusableDevice("this process cannot use the RDMA device: " + fault);
}

} // namespace uvrdma::detail::verbs
