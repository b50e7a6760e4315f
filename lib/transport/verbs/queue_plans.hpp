#pragma once

#include "transport/fabric.hpp"

namespace uvrdma::detail::verbs {

/// Counts as one of the process's links for as long as it exists.
class CountedLink {
public:
    CountedLink();
    CountedLink(const CountedLink&) = delete;
    CountedLink& operator=(const CountedLink&) = delete;
    ~CountedLink();

private:
    ForkDetector forks_;
};

/// The first links of a process get full queues. Later ones get less, once there are many or locked memory is short.
QueuePlan plan_next_links_queues();

} // namespace uvrdma::detail::verbs
