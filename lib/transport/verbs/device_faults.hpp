#pragma once

// Finds out why a process cannot use the kernel's RDMA devices. rdma-core says "no such device" for every cause.

#include <uvrdma/error.hpp>

#include <set>
#include <string>

namespace uvrdma::detail::verbs {

constexpr const char* device_node_folder = "/dev/infiniband";
constexpr const char* container_cure = "in a container, pass the devices in (--device /dev/infiniband --network host)";

bool has_device_node(const char* name);

/// The names of the kernel's devices, whether they can be used or not.
std::set<std::string> kernel_devices();

// Each returns the fault with its cure, or an empty string.
std::string fault_of_connection_manager();
std::string fault_of_device(const std::string& name);

/// The error of a call that makes something on a device, or opens one.
Error device_error(int number, std::string_view call = {});

/// Throws an Error unless the process can open the few descriptors that rdma-core needs to find its devices.
void require_spare_descriptors();

/// Throws the Error that says why rdma-core could not open a device.
[[noreturn]] void explain_missing_device();

} // namespace uvrdma::detail::verbs
