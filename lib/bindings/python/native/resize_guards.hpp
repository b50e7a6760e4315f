#pragma once

#include "interpreter.hpp"

#include <vector>

namespace uvrdma::python {

/// NumPy counts no loans, and `resize(refcheck=False)` would free memory that is lent. But it heeds a weak reference.
/// This returns one for each array behind `lender`, which may be an array, a view, or any object that wraps those.
std::vector<py::object> guard_arrays_behind(py::handle lender);

} // namespace uvrdma::python
