#include "errors.hpp"

#include "convert.hpp"

namespace uvrdma::python {
namespace {

py::handle closed_error_type() {
    static const py::handle type =
        checked(PyErr_NewExceptionWithDoc("uvrdma.ClosedError",
                                          "The endpoint, group or session has been closed. Its errno is ENOTCONN.",
                                          PyExc_ConnectionError, nullptr))
            .release();
    return type;
}

void set_python_error(const Error& error) {
    const py::object exception = to_exception(error);
    PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
}

void translate(std::exception_ptr thrown) {
    try {
        std::rethrow_exception(std::move(thrown));
    } catch (const Error& error) {
        set_python_error(error);
    }
}

} // namespace

void define_errors(py::module_& module) {
    module.add_object("ClosedError", closed_error_type());
    py::register_local_exception_translator(translate);
}

py::object to_exception(const Error& error) {
    const py::handle type = error == Errc::closed ? closed_error_type() : py::handle(PyExc_OSError);
    const py::int_ number(error.code().default_error_condition().value());
    return type(number, to_str(error.message())); // OSError picks its own subclass
}

std::nullptr_t raise_in_python() {
    try {
        translate(std::current_exception());
    } catch (py::error_already_set& error) {
        error.restore();
    } catch (const py::builtin_exception& error) {
        error.set_error();
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
}

void throw_wrong_type(const std::string& name, const char* expected, py::handle value) {
    throw py::type_error(name + " must be " + expected + ", not " + Py_TYPE(value.ptr())->tp_name);
}

} // namespace uvrdma::python
