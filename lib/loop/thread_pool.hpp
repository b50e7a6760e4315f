#pragma once

// The library's threads. libuv's pool would not do: it aborts if it cannot start its threads, the exit waits for them,
// and a forked child inherits its counts.

#include "loop/loop.hpp"

#include <string_view>

namespace uvrdma::detail {

/// Runs `job` on a new thread, which takes no signal and which the exit does not wait for. If none can start, it throws
/// `resource_unavailable_try_again`. The message then ends in `purpose`, such as "to look up the name".
void start_thread(std::string_view purpose, Callback<void()> job);

/// Runs `blocking` on one of a limited number of threads, when its turn comes, and then `done` on the loop. The loop
/// stays alive until then, even if the host closes its handles.
/// Throws an Error if the host has done that already, or if there is no thread and none can start.
void run_in_pool(Loop& loop, Callback<void()> blocking, Callback<void()> done);

} // namespace uvrdma::detail
