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

/// Returns false if the future has been cancelled.
bool settle(py::handle future, py::handle outcome, bool is_failure) {
    static const py::handle done = interned("done");
    static const py::handle set_result = interned("set_result");
    static const py::handle set_exception = interned("set_exception");
    if (call_method(future, done).ptr() == Py_True) return false;
    call_method(future, is_failure ? set_exception : set_result, outcome);
    return true;
}

/// Returns false if nobody wants the outcome.
bool resolve_future(Pending& finished) {
    return !finished.is_given_up && settle(finished.future, outcome_of(finished), static_cast<bool>(finished.error));
}

} // namespace

void deliver(Pending& pending) {
    if (pending.is_turn && !pending.error) {
        const py::object turn = std::move(pending.future);
        settle(turn, py::none(), false);
        return;
    }
    Pending finished = std::exchange(pending, {});
    pending.is_finished = true;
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
