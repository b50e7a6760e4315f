#pragma once

#include "base/block.hpp"
#include "transport/link.hpp"

#include <uvrdma/options.hpp>

#include <rdma/rdma_cma.h>

namespace uvrdma::detail::verbs {

/// Throws an Error if `link`, which is on `transport`, is not one of ours.
rdma_cm_id* id_of(Link& link, Transport transport);

/// Makes the body of a foreign work: the request, then its scatter list. Throws an Error if it cannot be posted.
BlockPtr copy_request(const ibv_send_wr& request);

} // namespace uvrdma::detail::verbs
