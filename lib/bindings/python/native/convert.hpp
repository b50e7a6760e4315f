#pragma once

// Values on their way between Python and C++. `name` is what an error calls the value.

#include "interpreter.hpp"

#include <uvrdma/endpoint.hpp>

#include <limits>
#include <span>
#include <string>
#include <vector>

namespace uvrdma::python {

/// Bytes that are not UTF-8 are shown as escapes.
py::object to_str(const std::string& text);
py::object to_bytes(std::span<const std::byte> bytes);
/// A `bytes` object that is yet to be filled. It runs no Python code, and throws `std::bad_alloc` if it fails.
py::object allocate_bytes(std::uint64_t size);
/// The contents of what `allocate_bytes` has made.
std::span<std::byte> room_in(py::handle bytes);

std::string to_text(py::handle value, const char* name);
std::uint64_t to_number_up_to(std::uint64_t most, py::handle value, const char* name);
template <class Number = std::uint64_t> Number to_number(py::handle value, const char* name) {
    return static_cast<Number>(to_number_up_to(std::numeric_limits<Number>::max(), value, name));
}

// The package's enums are strings.
Access to_access(py::handle value);
Transport to_transport(py::handle value);
Protocol to_protocol(py::handle value);
const char* name_of(Protocol protocol);

RemoteKey to_key(py::handle key);
/// The arguments for the package's `RemoteKey`.
py::tuple parts_of(const RemoteKey& key);

/// Takes an array of 64-bit integers with three columns in one step, and any other iterable triple by triple.
std::vector<Segment> to_segments(py::handle segments);

} // namespace uvrdma::python
