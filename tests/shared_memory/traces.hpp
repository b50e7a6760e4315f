#pragma once

// What shared memory looks like from outside the library.

#include <span>
#include <sys/types.h>
#include <vector>

namespace test {

/// Where a process has mapped rings. 0 stands for this process.
std::vector<std::span<std::byte>> mapped_rings(pid_t process = 0);
/// How many of its descriptors are a file of rings.
std::size_t open_ring_files(pid_t process = 0);
/// How many Unix sockets in this network have a name of the library's.
std::size_t named_sockets();
/// The memory that a mapping of this process takes, whichever side has touched it.
std::size_t bytes_in_pages(std::span<std::byte> mapping);

} // namespace test
