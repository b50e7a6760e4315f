// Takes the place of this folder when it is built with -Dverbs=disabled.

#include "transport/verbs/fabric.hpp"

namespace uvrdma::detail::verbs {

std::unique_ptr<Fabric> make_fabric(Loop& /*loop*/, const SessionOptions& /*options*/) {
    throw Error(std::errc::no_such_device, "this build of uvrdma has no RDMA device support (-Dverbs=disabled)");
}

} // namespace uvrdma::detail::verbs
