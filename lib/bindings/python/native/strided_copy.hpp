#pragma once

// Copies between an array with any strides and its bytes in C order. The bytes must lie within the array, and must be
// whole elements unless it is contiguous.

#include "array_view.hpp"

#include <span>

namespace uvrdma::python {

void copy_out_of(const ArrayView& array, std::span<std::byte> bytes);
void copy_into(const ArrayView& array, std::size_t offset, std::span<const std::byte> bytes);

} // namespace uvrdma::python
