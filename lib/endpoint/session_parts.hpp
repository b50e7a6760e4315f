#pragma once

#include "loop/members.hpp"
#include "memory/known_memory.hpp"

#include <uvrdma/session.hpp>

namespace uvrdma::detail {

/// What a connection uses of its session. An Endpoint may outlive the session, and then keeps only the shared parts.
struct SessionParts {
    const std::shared_ptr<Loop>& loop;
    const std::shared_ptr<KnownMemory>& memory;
    Budget& budget;
    Members& members;
    SessionCounters& tally;
};

} // namespace uvrdma::detail
