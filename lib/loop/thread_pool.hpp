#pragma once

#include "loop/loop.hpp"

namespace uvrdma::detail {

/// Runs `blocking` on libuv's thread pool, then `done` on the loop. Throws an Error if the host has closed the loop.
void run_in_pool(Loop& loop, Callback<void()> blocking, Callback<void()> done);

} // namespace uvrdma::detail
