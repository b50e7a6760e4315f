#include "array_view.hpp"

#include "errors.hpp"

#include <string>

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

} // namespace

ArrayView ArrayView::to_read(py::handle owner, const char* name) {
    if (!PyObject_CheckBuffer(owner.ptr())) {
        if (!dlpack::is_exported_by(owner)) throw_wrong_type(name, "a tensor or a bytes-like object", owner);
        return of_dlpack(owner, name);
    }
    auto view = std::make_unique<Py_buffer>();
    if (PyObject_GetBuffer(owner.ptr(), view.get(), PyBUF_RECORDS_RO) != 0) {
        py::error_already_set refusal;
        // Buffers have no format for bfloat16, so some arrays lend those only through DLPack.
        if (!refusal.matches(PyExc_Exception) || !dlpack::is_exported_by(owner)) throw std::move(refusal);
        return of_dlpack(owner, name);
    }
    ArrayView array;
    array.view_.reset(view.release());
    if (array.view_->format && holds_objects(array.view_->format)) {
        throw py::type_error(std::string(name) + " must hold plain data, not Python objects");
    }
    return array;
}

ArrayView ArrayView::to_write(py::handle owner, const char* name) {
    ArrayView array = to_read(owner, name);
    if (array.view_->readonly) throw py::type_error(std::string(name) + " must be writable, but is read-only");
    return array;
}

ArrayView ArrayView::of_dlpack(py::handle owner, const char* name) {
    dlpack::Import import = dlpack::import_from(owner, name);
    const dlpack::Tensor& tensor = *import.tensor;
    const Py_ssize_t item_size = tensor.type.bits * tensor.type.lanes / 8;

    ArrayView array;
    array.dlpack_type_ = tensor.type;
    array.shape_.assign(tensor.shape, tensor.shape + tensor.dimensions);
    array.strides_.resize(array.shape_.size());
    Py_ssize_t size = item_size;
    for (std::size_t axis = array.shape_.size(); axis-- > 0;) {
        array.strides_[axis] = tensor.strides ? tensor.strides[axis] * item_size : size;
        if (array.shape_[axis] < 0 || __builtin_mul_overflow(size, array.shape_[axis], &size)) {
            throw py::value_error(std::string(name) + " has a shape that no memory can hold");
        }
    }
    if (size > 0 && !tensor.data) throw py::value_error(std::string(name) + " has no memory");

    array.view_.reset(new Py_buffer{});
    Py_buffer& view = *array.view_;
    view.obj = import.capsule.release().ptr();
    view.buf = size > 0 ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
    view.len = size;
    view.itemsize = item_size;
    view.readonly = import.is_read_only ? 1 : 0;
    view.ndim = tensor.dimensions;
    view.shape = array.shape_.data();
    view.strides = array.strides_.data();
    return array;
}

[[gnu::noinline]] void ArrayView::Release::operator()(Py_buffer* view) const {
    ThreadExitGuard guard; // freeing an mmap or an array lets other threads run
    PyBuffer_Release(view);
    guard.note_return();
    delete view;
}

} // namespace uvrdma::python
