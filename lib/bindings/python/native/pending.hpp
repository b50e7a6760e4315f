#pragma once

#include "interpreter.hpp"
#include "loan.hpp"

#include <uvrdma/region.hpp>

#include <memory>
#include <vector>

namespace uvrdma::python {

/// The Python objects that something under way in the library needs, and its outcome.
///
/// The library's callbacks hold it by a shared pointer, and only write the outcome. The driver empties it outside of
/// the library, so that dropping such a pointer never runs Python code.
struct Pending {
    // At most one of these two is set.
    py::object future;
    py::object callback; ///< It is called with the result, if there is one.

    Loan loan;
    std::vector<std::byte> stand_in; ///< What the library uses in place of a small loan.
    py::object target;               ///< The `bytes` that a read fills, and then its result.
    Region region;                   ///< It exposes the loan, and so is destroyed before it.

    Error error;
    Callback<py::object()> make_result;
    /// Runs if nobody takes the outcome, or as soon as a watched future is given up.
    Callback<void()> on_unwanted;
    bool is_turn = false; ///< It has only a future, which wakes a task from a `WaitList`.
    bool is_given_up = false;
    bool is_finished = false;
};

using PendingPtr = std::shared_ptr<Pending>;

/// Empties `pending`, releases its memory, and then gives the outcome to whoever waits for it. Any Python code may run
/// meanwhile.
void deliver(Pending& pending);

} // namespace uvrdma::python
