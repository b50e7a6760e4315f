#include "pending.hpp"

#include "errors.hpp"

namespace uvrdma::python {
namespace {

/// A list of (callback, context), or None. A future shows its callbacks in no other way.
py::object callbacks_of(py::handle future) {
    static const py::handle name = interned("_callbacks");
    return checked(PyObject_GetAttr(future.ptr(), name.ptr()));
}

py::ssize_t count_in(py::handle callbacks) {
    return PyList_Check(callbacks.ptr()) ? PyList_GET_SIZE(callbacks.ptr()) : 0;
}

void remove_callback(py::handle future, py::handle callback) {
    static const py::handle name = interned("remove_done_callback");
    call_method(future, name, callback);
}

/// An operation may finish before its `await` begins.
bool will_be_awaited(py::handle future) {
    static const py::handle name = interned("is_wanted");
    return py::getattr(future, name, py::none()).ptr() == Py_True;
}

py::object outcome_of(Pending& finished) {
    if (finished.error) return to_exception(finished.error);
    if (finished.make_result) return finished.make_result();
    if (finished.target) return finished.target;
    return py::none();
}

/// Left to itself, a future resumes its task in the loop's next turn. Doing it here halves the turns for a message,
/// and leaves no moment at which a task that has been given something can still be cancelled.
/// Returns false if nobody wants the outcome.
bool resolve_future(Pending& finished, Resume resume) {
    static const py::handle set_result = interned("set_result");
    static const py::handle set_exception = interned("set_exception");
    static const py::handle run = interned("run");

    const py::handle future = finished.future;
    const py::object outcome = outcome_of(finished);
    const py::object callbacks = callbacks_of(future);
    if (count_in(callbacks) == 0 && !will_be_awaited(future)) return false;

    const py::handle setter = finished.error ? set_exception : set_result;
    if (resume == Resume::later || count_in(callbacks) != 1) {
        call_method(future, setter, outcome);
        return true;
    }
    const py::tuple entry = py::reinterpret_borrow<py::object>(PyList_GET_ITEM(callbacks.ptr(), 0));
    const py::object wake_task = entry[0];
    const py::object context = entry[1];
    remove_callback(future, wake_task);
    call_method(future, setter, outcome);
    call_method(context, run, wake_task, future);
    return true;
}

} // namespace

bool is_awaited(const Pending& pending) {
    return pending.future && count_in(callbacks_of(pending.future)) > 0;
}

void deliver(Pending finished, Resume resume) {
    finished.region = {};
    finished.loan = {};
    if (finished.callback && finished.make_result) {
        call_function(finished.callback, finished.make_result());
        return;
    }
    if (finished.future && resolve_future(finished, resume)) return;
    if (finished.on_unwanted) finished.on_unwanted();
}

} // namespace uvrdma::python
