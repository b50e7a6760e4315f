#pragma once

// These functions turn what a device reports about itself into text for `uvrdma info` and `uvrdma check`.

#include <infiniband/verbs.h>
#include <sys/resource.h>

#include <string>

namespace tool {

/// Returns "InfiniBand", "RoCE" or "iWARP".
const char* fabric_of(const ibv_context& context, const ibv_port_attr& port);
int mtu_in_bytes(const ibv_port_attr& port);
std::string describe_limits(const ibv_device_attr& limits);
std::string describe_features(const ibv_device_attr& limits);

/// Returns how many bytes of memory this process may lock.
rlim_t locked_memory_limit();
std::string describe_memory_limit(rlim_t limit);

} // namespace tool
