#pragma once

// What asyncio is given to call.

#include "driver.hpp"

namespace uvrdma::python {

void define_hooks(py::module_& module);

/// The event loop that runs on this thread, or None.
py::object running_loop();

/// The callback for `add_reader`, which runs the driver.
py::object make_runner(DriverPtr driver);

/// A callback for `add_writer`, on a descriptor that never fires. A loop tells nobody that it closes, but it drops its
/// callbacks then, and so the end of this object destroys the driver. The runner cannot do that, because a traceback
/// may keep it. For the garbage collector, this is the owner of all that the driver holds.
py::object make_owner(DriverPtr driver);

/// A callback for `add_done_callback`.
py::object make_hook(Callback<void()> action);

} // namespace uvrdma::python
