#include "strided_copy.hpp"

#include <uvrdma/layer.hpp>

#include <algorithm>
#include <cstring>
#include <functional>

namespace uvrdma::python {
namespace {

// A run of this size is taken for a part of a model, which no cache holds.
constexpr std::size_t long_run = std::size_t{64} << 10;

void copy_run(std::byte* to, const std::byte* from, std::size_t size) {
    const std::less is_before;
    if (size >= long_run && !(is_before(to, from + size) && is_before(from, to + size))) {
        layering::copy_past_caches(to, {from, size});
    } else {
        std::memmove(to, from, size);
    }
}

/// Elements along the last axis of an array.
struct Row {
    std::byte* first;
    std::ptrdiff_t stride;
    std::ptrdiff_t count;
    std::ptrdiff_t item_size;
};

/// From the element with the number `index` in C order, to the end of its row.
Row row_at(const Py_buffer& array, std::ptrdiff_t index) {
    const int last = array.ndim - 1;
    Row row{static_cast<std::byte*>(array.buf), array.strides[last], array.shape[last] - index % array.shape[last],
            array.itemsize};
    for (int axis = last; axis >= 0; --axis) {
        row.first += index % array.shape[axis] * array.strides[axis];
        index /= array.shape[axis];
    }
    return row;
}

template <class Copy> void copy_each(const Row& row, std::ptrdiff_t done, auto item_size, Copy copy) {
    for (std::ptrdiff_t index = 0; index < row.count; ++index) {
        copy(row.first + index * row.stride, done + index * item_size, item_size);
    }
}

/// With a constant size, each copy is one instruction and no call.
template <class Copy> void copy_row(const Row& row, std::ptrdiff_t done, Copy copy) {
    if (row.stride == row.item_size) return copy(row.first, done, row.count * row.item_size);
    switch (row.item_size) {
    case 1: return copy_each(row, done, std::integral_constant<std::ptrdiff_t, 1>(), copy);
    case 2: return copy_each(row, done, std::integral_constant<std::ptrdiff_t, 2>(), copy);
    case 4: return copy_each(row, done, std::integral_constant<std::ptrdiff_t, 4>(), copy);
    default: return copy_each(row, done, row.item_size, copy);
    }
}

/// Calls `copy(place in the array, offset in the bytes, size)` for each run of `size` bytes from `offset` on.
template <class Copy> void for_each_run(const ArrayView& view, std::ptrdiff_t offset, std::ptrdiff_t size, Copy copy) {
    const Py_buffer& array = view.buffer();
    if (size == 0) return;
    if (view.is_contiguous()) return copy(static_cast<std::byte*>(array.buf) + offset, 0, size);
    for (std::ptrdiff_t done = 0; done < size;) {
        Row row = row_at(array, (offset + done) / array.itemsize);
        row.count = std::min(row.count, (size - done) / array.itemsize);
        copy_row(row, done, copy);
        done += row.count * array.itemsize;
    }
}

} // namespace

void copy_out_of(const ArrayView& array, std::span<std::byte> bytes) {
    for_each_run(array, 0, std::ssize(bytes), [bytes](const std::byte* run, std::ptrdiff_t at, std::ptrdiff_t size) {
        copy_run(bytes.data() + at, run, static_cast<std::size_t>(size));
    });
}

void copy_into(const ArrayView& array, std::size_t offset, std::span<const std::byte> bytes) {
    const auto first = static_cast<std::ptrdiff_t>(offset);
    for_each_run(array, first, std::ssize(bytes), [bytes](std::byte* run, std::ptrdiff_t at, std::ptrdiff_t size) {
        copy_run(run, bytes.data() + at, static_cast<std::size_t>(size));
    });
}

} // namespace uvrdma::python
