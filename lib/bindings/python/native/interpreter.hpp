#pragma once

// Calls from C++ into Python.

#include <pybind11/pybind11.h>

#include <unistd.h>

#include <array>

namespace uvrdma::python {

namespace py = pybind11;

/// A name that is made once and never freed, for a `static` variable.
inline py::handle interned(const char* name) {
    PyObject* const text = PyUnicode_InternFromString(name);
    if (!text) throw py::error_already_set();
    return text;
}

/// Takes over the result of a function of Python's C API, or throws its exception.
inline py::object checked(PyObject* result) {
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
}

/// At exit, Python before 3.14 ends a daemon thread by unwinding its stack, and the destructors on that stack would
/// then use the interpreter without the GIL. Like later versions of Python, this lets such a thread sleep instead.
/// Its function must not be inlined into a destructor, where a compiler may terminate without any unwinding.
class ThreadExitGuard {
public:
    ThreadExitGuard() = default;
    ThreadExitGuard(const ThreadExitGuard&) = delete;
    ThreadExitGuard& operator=(const ThreadExitGuard&) = delete;
    ~ThreadExitGuard() {
        if (has_returned_) return;
        while (true) pause();
    }

    void note_return() { has_returned_ = true; }

private:
    bool has_returned_ = false;
};

/// Calls a method. Any Python code may run meanwhile, on any thread.
template <class... Arguments>
py::object call_method(py::handle object, py::handle name, const Arguments&... arguments) {
    const std::array<PyObject*, 1 + sizeof...(Arguments)> list{object.ptr(), arguments.ptr()...};
    ThreadExitGuard guard;
    PyObject* const result = PyObject_VectorcallMethod(name.ptr(), list.data(), list.size(), nullptr);
    guard.note_return();
    return checked(result);
}

template <class... Arguments> py::object call_function(py::handle function, const Arguments&... arguments) {
    static const py::handle name = interned("__call__");
    return call_method(function, name, arguments...);
}

} // namespace uvrdma::python
