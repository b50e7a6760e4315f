#pragma once

#include "loop/loop.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail::verbs {

class Context;

/// For a fabric that `make_fabric` has made.
Context& context_of(Fabric& fabric);

/// The verbs transport. Throws an Error, `no_such_device` if there is none to be had.
std::unique_ptr<Fabric> make_fabric(Loop& loop, const SessionOptions& options);

} // namespace uvrdma::detail::verbs
