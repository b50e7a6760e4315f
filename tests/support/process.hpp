#pragma once

#include <sys/types.h>

#include <functional>
#include <set>
#include <string>

namespace test {

std::set<int> open_descriptors();
/// Raises the limit on open files as far as it goes.
void allow_most_descriptors();
/// A number from /proc/PID/status, such as "VmRSS" (in KiB) or "Threads".
std::size_t status_of(const std::string& field, pid_t process = 0);
std::size_t heap_in_use();
/// Forks once all other threads sleep. One that starts or ends may hold a lock of AddressSanitizer's allocator, which
/// Clang 14 leaves locked in the child.
pid_t fork_at_rest();
/// Runs `body` in a forked child with no stderr. Returns the signal that ended it, or 0.
int signal_that_ends(const std::function<void()>& body);
/// The output of a shell command, which must succeed.
std::string shell(const std::string& command);
/// Whether a server on an RDMA device waits for clients at `port`.
bool listens_for_rdma(pid_t process, const std::string& port);

} // namespace test
