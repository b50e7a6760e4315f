#pragma once

// Tells a write with immediate data from a message that has some. A completion's opcode is not enough: on RoCE, the
// irdma provider reports every such write as a message from rdma-core 44 to 51, and every such message as a write
// before that. But only a message changes its receive, so each receive is marked before it is posted.

#include "transport/verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// `mark` is what `receive` began with when it was posted. `id` is that of the link, which must be on `device`.
bool is_of_write(const ibv_wc& completion, Bytes receive, Bytes mark, Device& device, rdma_cm_id& id);

} // namespace uvrdma::detail::verbs
