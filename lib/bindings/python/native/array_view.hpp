#pragma once

#include "dlpack.hpp"

#include <memory>
#include <optional>
#include <vector>

namespace uvrdma::python {

/// Holds the memory of a buffer, or of an object that has only DLPack, with any strides.
class ArrayView {
public:
    ArrayView() = default;

    // Both throw unless `owner` is plain data in host memory. `name` is what the error calls it.
    static ArrayView to_read(py::handle owner, const char* name);
    static ArrayView to_write(py::handle owner, const char* name);

    explicit operator bool() const { return view_ != nullptr; }
    const Py_buffer& buffer() const { return *view_; }
    bool is_contiguous() const { return PyBuffer_IsContiguous(view_.get(), 'C') != 0; }
    /// Nothing for a buffer, which has a format instead.
    const std::optional<dlpack::ElementType>& dlpack_type() const { return dlpack_type_; }

private:
    struct Release {
        void operator()(Py_buffer* view) const;
    };

    static ArrayView of_dlpack(py::handle owner, const char* name);

    // For DLPack, `view_` points into these two.
    std::vector<Py_ssize_t> shape_;
    std::vector<Py_ssize_t> strides_;
    std::unique_ptr<Py_buffer, Release> view_;
    std::optional<dlpack::ElementType> dlpack_type_;
};

} // namespace uvrdma::python
