#include "loan.hpp"

#include "resize_guards.hpp"

namespace uvrdma::python {

/// A buffer names its real lender, but a capsule of DLPack shows nothing of it.
Loan::Loan(ArrayView view, py::handle owner)
    : view_(std::move(view)),
      resize_guards_(guard_arrays_behind(view_.dlpack_type() ? owner : py::handle(view_.buffer().obj))) {}

Loan Loan::to_read(py::handle owner, const char* name) {
    ArrayView view = ArrayView::to_read(owner, name);
    if (!view.is_contiguous()) throw py::value_error(std::string(name) + " must be contiguous, in C order");
    return {std::move(view), owner};
}

Loan Loan::to_write(py::handle owner, const char* name) {
    ArrayView view = ArrayView::to_write(owner, name);
    if (!view.is_contiguous()) {
        throw py::value_error(std::string(name) +
                              " must be contiguous, in C order. If you pass a contiguous copy, only "
                              "that is filled, so keep it and copy it back");
    }
    return {std::move(view), owner};
}

} // namespace uvrdma::python
