#pragma once

#include "interpreter.hpp"

#include <uvrdma/error.hpp>

#include <string>

namespace uvrdma::python {

/// Adds `ClosedError` to the module, and makes an `Error` that is thrown arrive as an `OSError`.
void define_errors(py::module_& module);

/// The `OSError` for `error`, of the subclass that fits its cause.
py::object to_exception(const Error& error);

/// Raises the C++ exception that is being handled in Python, for a function that pybind11 does not wrap.
std::nullptr_t raise_in_python();

/// Throws a `TypeError` which says that `name` must be `expected`, and what `value` is instead.
[[noreturn]] void throw_wrong_type(const std::string& name, const char* expected, py::handle value);

} // namespace uvrdma::python
