// Windows has no transport with devices, so a listener has nothing to wait for.

#include "net/host_notices.hpp"

namespace uvrdma::detail {

std::vector<Descriptor> open_notice_sockets() {
    return {};
}

bool take_notices(const Descriptor& /*socket*/) {
    return false;
}

} // namespace uvrdma::detail
