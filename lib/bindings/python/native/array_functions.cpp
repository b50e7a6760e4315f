// What the package's `Tensor` does with an array.
//
// Each copy takes the array anew, and keeps the GIL. PyTorch's `share_memory_` frees memory even while it is lent.

#include "classes.hpp"
#include "convert.hpp"
#include "strided_copy.hpp"

namespace uvrdma::python {
namespace {

constexpr const char* array_name = "the tensor";

/// An expanded tensor has many elements in one place.
bool repeats_elements(const Py_buffer& array) {
    for (int axis = 0; array.strides && array.len > 0 && axis < array.ndim; ++axis) {
        if (array.strides[axis] == 0 && array.shape[axis] > 1) return true;
    }
    return false;
}

py::tuple describe_array(py::handle owner) {
    const ArrayView view = ArrayView::to_read(owner, array_name);
    const Py_buffer& array = view.buffer();
    py::list shape;
    for (int axis = 0; axis < array.ndim; ++axis) shape.append(array.shape[axis]);
    py::object element = py::str(array.format ? array.format : "B");
    if (const auto& type = view.dlpack_type()) element = py::make_tuple(type->code, type->bits, type->lanes);
    return py::make_tuple(element, array.itemsize, py::tuple(shape), !array.readonly && !repeats_elements(array));
}

void copy_from_array(py::handle owner, py::handle into) {
    const Loan target = Loan::to_write(into, "the buffer");
    const ArrayView view = ArrayView::to_read(owner, array_name);
    if (view.buffer().len != std::ssize(target.bytes())) {
        throw py::value_error("the tensor has " + std::to_string(view.buffer().len) + " bytes, and the buffer has " +
                              std::to_string(target.bytes().size()));
    }
    copy_out_of(view, target.writable_bytes());
}

void copy_to_array(py::handle owner, py::handle data, py::handle offset) {
    const auto first = to_number<std::size_t>(offset, "offset");
    const Loan source = Loan::to_read(data, "the data");
    const ArrayView view = ArrayView::to_write(owner, array_name);
    const auto room = static_cast<std::size_t>(view.buffer().len);
    const auto item_size = static_cast<std::size_t>(view.buffer().itemsize);
    const std::size_t size = source.bytes().size();
    if (first > room || size > room - first) {
        throw py::value_error(std::to_string(size) + " bytes at offset " + std::to_string(first) +
                              " do not fit a tensor of " + std::to_string(room));
    }
    if (repeats_elements(view.buffer())) throw py::type_error("the tensor is expanded, so its elements share memory");
    if (!view.is_contiguous() && (first % item_size != 0 || size % item_size != 0)) {
        throw py::value_error("a tensor with strides takes only whole elements");
    }
    copy_into(view, first, source.bytes());
}

py::object export_array(py::handle owner, const py::tuple& type, const py::tuple& shape, bool is_versioned) {
    const dlpack::ElementType element{type[0].cast<std::uint8_t>(), type[1].cast<std::uint8_t>(),
                                      type[2].cast<std::uint16_t>()};
    std::vector<std::int64_t> sizes;
    for (const py::handle size : shape) sizes.push_back(size.cast<std::int64_t>());
    return dlpack::export_from(owner, element, std::move(sizes), is_versioned);
}

} // namespace

void define_arrays(py::module_& module) {
    module.def("describe_array", describe_array);
    module.def("copy_from_array", copy_from_array);
    module.def("copy_to_array", copy_to_array);
    module.def("export_array", export_array);
}

} // namespace uvrdma::python
