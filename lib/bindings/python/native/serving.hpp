#pragma once

// The selector of a loop that exists only for one session, as that of `uvrdma.blocking` does.

#include "driver.hpp"

namespace uvrdma::python {

/// Takes the place of a poll of `epoll`, asyncio's set of descriptors. While it waits, it runs the library without the
/// GIL, so peers read and write at full speed whatever other threads compute.
///
/// Returns a list of (descriptor, is readable, is writable). `seconds` is a number, or None to wait without end.
py::list serve_and_select(Driver& driver, int epoll, py::handle seconds);

} // namespace uvrdma::python
