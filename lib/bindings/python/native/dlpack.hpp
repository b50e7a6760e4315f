#pragma once

// DLPack, by which libraries of tensors lend memory to each other. Its standard fixes the layout of these structs.

#include "interpreter.hpp"

#include <cstdint>
#include <vector>

namespace uvrdma::python::dlpack {

struct ElementType {
    std::uint8_t code;
    std::uint8_t bits;
    std::uint16_t lanes;
};

struct Tensor {
    void* data;
    std::int32_t device_type;
    std::int32_t device_number;
    std::int32_t dimensions;
    ElementType type;
    std::int64_t* shape;
    std::int64_t* strides; ///< In elements. Null stands for C order.
    std::uint64_t byte_offset;
};

struct Import {
    py::object capsule; ///< It keeps `tensor` and its memory, and gives them back when it is dropped.
    const Tensor* tensor = nullptr;
    bool is_read_only = false;
};

bool is_exported_by(py::handle owner);

/// Throws unless the tensor is in host memory, and each element has whole bytes. `name` is what the error calls it.
Import import_from(py::handle owner, const char* name);

/// A capsule that lends the contiguous memory of `owner` to another library. Throws unless the sizes agree.
py::object export_from(py::handle owner, ElementType type, std::vector<std::int64_t> shape, bool is_versioned);

} // namespace uvrdma::python::dlpack
