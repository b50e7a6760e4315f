#pragma once

// These functions read what a device reports about itself, for `uvrdma info` and `uvrdma check`.

#include "info_report.hpp"

#include <infiniband/verbs.h>

namespace tool {

/// Returns "InfiniBand", "RoCE" or "iWARP".
const char* fabric_of(const ibv_context& context, const ibv_port_attr& port);
int mtu_in_bytes(const ibv_port_attr& port);
DeviceLimits limits_of(const ibv_device_attr& device);

/// Returns how many bytes of memory this process may lock, or `unlimited_memory`.
std::uint64_t locked_memory_limit();

} // namespace tool
