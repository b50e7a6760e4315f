// The limits on all that a host can make grow.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace nvme {

/// A host gets one controller each time that it attaches the disk.
constexpr std::size_t max_controllers = 4;
/// For each controller, beside its admin queue.
constexpr std::uint16_t max_io_queues = 4;
/// Each queue is a connection. The four spare ones let a further host hear that no controller is free.
constexpr std::size_t max_connections = max_controllers * (1 + max_io_queues) + 4;
/// Connections that are still being set up, beside `max_connections`.
constexpr std::size_t max_handshakes = 8;

/// The commands that a host may have in flight on one queue. On an adapter each has a receive buffer that locks 4 KiB,
/// so all connections and handshakes together lock 4 MiB, which is half of the usual limit.
constexpr std::uint16_t max_queue_size = 32;
/// How many commands of a queue run at once, each with a buffer of `max_transfer_size`. The others wait.
constexpr std::size_t max_running_commands = 4;
/// The data of one command.
constexpr std::size_t max_transfer_size = 128 * 1024;
/// A longer message ends its connection.
constexpr std::size_t max_capsule_size = 4096;

/// A connection that has not sent a valid Connect command by then is dropped.
constexpr std::chrono::seconds connect_timeout{5};
/// How often the deadlines of connections are checked.
constexpr std::chrono::seconds deadline_interval{1};

} // namespace nvme
