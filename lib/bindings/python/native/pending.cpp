#include "pending.hpp"

#include "errors.hpp"

namespace uvrdma::python {
namespace {

py::object outcome_of(Pending& finished) {
    if (finished.error) return to_exception(finished.error);
    if (finished.make_result) return finished.make_result();
    if (finished.target) return finished.target;
    return py::none();
}

/// Returns false if nobody wants the outcome.
bool resolve_future(Pending& finished) {
    static const py::handle done = interned("done");
    static const py::handle set_result = interned("set_result");
    static const py::handle set_exception = interned("set_exception");

    if (finished.is_given_up) return false;
    const py::object outcome = outcome_of(finished); // a signal handler may cancel the future meanwhile
    if (call_method(finished.future, done).ptr() == Py_True) return false;
    call_method(finished.future, finished.error ? set_exception : set_result, outcome);
    return true;
}

} // namespace

void deliver(Pending finished) {
    finished.region = {};
    finished.loan = {};
    if (finished.callback && finished.make_result) {
        call_function(finished.callback, finished.make_result());
        return;
    }
    if (finished.future && resolve_future(finished)) return;
    if (finished.on_unwanted) finished.on_unwanted();
}

} // namespace uvrdma::python
