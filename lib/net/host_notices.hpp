#pragma once

// The system's notices of changed addresses and RDMA devices, for a HostWatch.

#include "loop/descriptor.hpp"

#include <vector>

namespace uvrdma::detail {

/// Sockets that become readable with a notice. There are none where the system has none, or forbids them.
std::vector<Descriptor> open_notice_sockets();

/// Reads the notices that wait. Returns whether any of them may concern a listener.
bool take_notices(const Descriptor& socket);

} // namespace uvrdma::detail
