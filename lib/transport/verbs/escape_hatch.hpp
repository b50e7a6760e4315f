#pragma once

#include "base/block.hpp"
#include "transport/link.hpp"

#include <uvrdma/options.hpp>

#include <rdma/rdma_cma.h>

namespace uvrdma::detail::verbs {

/// The most scatter entries that a foreign request may have.
constexpr int max_foreign_pieces = 8;

/// Throws an Error if `link`, which is on `transport`, is not one of ours.
rdma_cm_id* id_of(Link& link, Transport transport);

/// Makes the body of a foreign work: the request, then its scatter list. Throws an Error if it cannot be posted.
BlockPtr copy_request(const ibv_send_wr& request);

/// Why such a body has too many scatter entries for a queue pair that takes `send_pieces`, or no error.
Error check_pieces(Bytes body, const ibv_device_attr& limits, std::uint32_t send_pieces);

} // namespace uvrdma::detail::verbs
