#pragma once

#include "array_view.hpp"

#include <span>
#include <string>
#include <vector>

namespace uvrdma::python {

/// Holds one piece of memory from a buffer or a tensor, whose owner can neither resize nor free it meanwhile.
class Loan {
public:
    Loan() = default;

    // Both throw unless `owner` is one piece of plain bytes. `name` is what the error calls it.
    static Loan to_read(py::handle owner, const char* name);
    static Loan to_write(py::handle owner, const char* name);

    std::span<const std::byte> bytes() const { return writable_bytes(); }
    /// Only for a loan from `to_write`.
    std::span<std::byte> writable_bytes() const {
        return {static_cast<std::byte*>(view_.buffer().buf), static_cast<std::size_t>(view_.buffer().len)};
    }
    std::string copy() const { return {static_cast<const char*>(view_.buffer().buf), bytes().size()}; }
    bool is_read_only() const { return view_.buffer().readonly != 0; }
    /// Whether it holds bytes that somebody can change. A read-only view does not rule that out.
    bool is_changeable() const { return view_ && !(view_.buffer().obj && PyBytes_CheckExact(view_.buffer().obj)); }

private:
    Loan(ArrayView view, py::handle owner);

    ArrayView view_;
    std::vector<py::object> resize_guards_;
};

} // namespace uvrdma::python
