#pragma once

#include "support/rig.hpp"

namespace test {

/// What a connection on an adapter locks with the smallest queues: a page, and on iWARP one more for its reads.
constexpr std::size_t locked_with_smallest_queues = 8 * KiB;

/// Fills this process with idle connections on an adapter, until each further one gets the smallest queues. They stay
/// for good, on a loop that never runs again.
void gather_crowd();

/// Makes `count` connections with the rig's client, many at a time. They go to `Rig::connected`.
void connect_many(Rig& rig, const std::string& address, std::size_t count);

} // namespace test
