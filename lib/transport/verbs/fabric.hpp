#pragma once

#include "loop/loop.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail::verbs {

/// The verbs transport. Throws an Error, `no_such_device` if there is none to be had.
std::unique_ptr<Fabric> make_fabric(Loop& loop, const SessionOptions& options);

} // namespace uvrdma::detail::verbs
