#pragma once

// The limit on locked memory, and the errors that it explains.

#include "transport/memory.hpp"

#include <uvrdma/error.hpp>

namespace uvrdma::detail::verbs {

/// Asks Linux again for the limit, and for what is locked outside the budget, such as an adapter's rings.
void recount_locked_memory();

/// Explains why registering `memory` failed with the errno value `number`.
Error registration_error(int number, Bytes memory, Need need);
/// Does the same for `call`, which makes queues whose rings may lock up to `ring_size` bytes.
Error queue_error(int number, const char* call, std::size_t ring_size);

} // namespace uvrdma::detail::verbs
