#pragma once

// The classes of the module, which _native.pyi describes.

#include "driver.hpp"

namespace uvrdma::python {

void define_arrays(py::module_& module);
void define_calls(py::module_& module);
void define_endpoint(py::module_& module);
void define_group(py::module_& module);
void define_memory(py::module_& module);
void define_request(py::module_& module);
void define_session(py::module_& module);

// For the methods of the session.
py::object join(const DriverPtr& driver, py::handle address, const py::dict& keywords);
py::object expose(const DriverPtr& driver, py::handle memory, py::handle access);
py::object allocate(const DriverPtr& driver, py::handle size);
py::object to_python(const DriverPtr& driver, const Request& request);

} // namespace uvrdma::python
