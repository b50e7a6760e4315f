#include "loan.hpp"

#include "errors.hpp"

namespace uvrdma::python {
namespace {

/// In the format of a buffer, `O` is a pointer to an object, and the names of fields stand between colons.
bool holds_objects(std::string_view format) {
    bool is_in_name = false;
    for (const char letter : format) {
        if (letter == ':') is_in_name = !is_in_name;
        if (letter == 'O' && !is_in_name) return true;
    }
    return false;
}

/// This goes by the name, so that the package need not import NumPy.
bool is_numpy_array(py::handle object) {
    for (const PyTypeObject* type = Py_TYPE(object.ptr()); type; type = type->tp_base) {
        if (std::string_view(type->tp_name) == "numpy.ndarray") return true;
    }
    return false;
}

/// Looks through any views for the NumPy array that has the memory. Returns nothing if there is none.
py::object array_behind(py::handle buffer) {
    py::object array;
    auto next = py::reinterpret_borrow<py::object>(buffer);
    while (next) {
        if (PyMemoryView_Check(next.ptr())) {
            next = py::reinterpret_borrow<py::object>(PyMemoryView_GET_BASE(next.ptr()));
        } else if (is_numpy_array(next)) {
            array = next;
            next = array.attr("base");
        } else {
            break;
        }
    }
    return array;
}

} // namespace

Loan Loan::to_read(py::handle owner, const char* name) {
    if (!PyObject_CheckBuffer(owner.ptr())) throw_wrong_type(name, "a bytes-like object", owner);
    auto view = std::make_unique<Py_buffer>();
    if (PyObject_GetBuffer(owner.ptr(), view.get(), PyBUF_FULL_RO) != 0) throw py::error_already_set();
    Loan loan;
    loan.view_.reset(view.release());
    if (loan.view_->format && holds_objects(loan.view_->format)) {
        throw py::type_error(std::string(name) + " must hold plain data, not Python objects");
    }
    if (!PyBuffer_IsContiguous(loan.view_.get(), 'C')) {
        throw py::value_error(std::string(name) + " must be contiguous, in C order");
    }
    if (const py::object array = array_behind(owner)) loan.resize_guard_ = py::weakref(array, py::handle());
    return loan;
}

Loan Loan::to_write(py::handle owner, const char* name) {
    Loan loan = to_read(owner, name);
    if (loan.view_->readonly) throw py::type_error(std::string(name) + " must be writable, but is read-only");
    return loan;
}

void Loan::Release::operator()(Py_buffer* view) const {
    ThreadExitGuard guard; // freeing an mmap or an array lets other threads run
    PyBuffer_Release(view);
    guard.note_return();
    delete view;
}

} // namespace uvrdma::python
