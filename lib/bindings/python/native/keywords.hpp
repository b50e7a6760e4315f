#pragma once

// Makes the library's options of a method's keyword arguments. Other entries of the dictionary are ignored.

#include "interpreter.hpp"

#include <uvrdma/calls.hpp>
#include <uvrdma/options.hpp>

namespace uvrdma::python {

SessionOptions to_session_options(const py::dict& keywords);
Options to_options(const py::dict& keywords);
GroupOptions to_group_options(const py::dict& keywords);
CallLimits to_call_limits(const py::dict& keywords);
/// `timeout` is in seconds, or None.
CallOptions to_call_options(py::handle timeout);

} // namespace uvrdma::python
