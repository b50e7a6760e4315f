#pragma once

// What the child of a fork needs, so that it can leave its parent's sessions alone. The library's own check cannot
// serve, because the binding's queues and libuv loop lie above the public API.

#include "interpreter.hpp"

namespace uvrdma::python {

struct ForkHooks {
    void (*before)();
    void (*in_parent)();
    void (*in_child)();
};

/// Has the hooks run at each of Python's forks. Call it once, before `this_process`.
void watch_forks(const ForkHooks& hooks);

/// The same as `getpid`, without a system call.
pid_t this_process();

} // namespace uvrdma::python
