#pragma once

#include "loop/loop.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail::iwarp {

/// The software transport: iWARP on TCP sockets.
std::unique_ptr<Fabric> make_fabric(Loop& loop, const SessionOptions& options);

} // namespace uvrdma::detail::iwarp
