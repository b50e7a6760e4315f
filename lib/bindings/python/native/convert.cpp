#include "convert.hpp"

#include "errors.hpp"

#include <cstring>

namespace uvrdma::python {
namespace {

template <class Enum, std::size_t count> using Names = std::array<std::pair<const char*, Enum>, count>;

constexpr Names<Access, 3> access_names{
    {{"read", Access::read}, {"write", Access::write}, {"read_write", Access::read_write}}};
constexpr Names<Transport, 3> transport_names{
    {{"automatic", Transport::automatic}, {"verbs", Transport::verbs}, {"software", Transport::software}}};
constexpr Names<Protocol, 2> protocol_names{{{"framed", Protocol::framed}, {"plain", Protocol::plain}}};

template <class Enum, std::size_t count>
Enum find_value(const Names<Enum, count>& names, py::handle value, const char* name, const char* type) {
    if (!PyUnicode_Check(value.ptr())) throw_wrong_type(name, type, value);
    for (const auto& [text, member] : names) {
        if (PyUnicode_CompareWithASCIIString(value.ptr(), text) == 0) return member;
    }
    throw py::value_error(std::string(name) + " must be " + type + ", not " + std::string(py::repr(value)));
}

template <class Enum, std::size_t count> const char* find_name(const Names<Enum, count>& names, Enum value) {
    for (const auto& [text, member] : names) {
        if (member == value) return text;
    }
    throw py::value_error("the library has given a value that this package does not know");
}

/// A negative number becomes a huge one, which the library refuses.
bool is_table_of_segments(const py::buffer_info& array) {
    const std::string& format = array.format;
    const bool has_integers = array.itemsize == sizeof(std::uint64_t) && format.size() == 1 &&
                              std::string_view("LlQq").find(format[0]) != std::string_view::npos;
    return has_integers && array.ndim == 2 && array.shape[1] == 3;
}

std::vector<Segment> copy_table(const py::buffer_info& array) {
    const auto cell = [&array](py::ssize_t row, py::ssize_t column) {
        const py::ssize_t offset = row * array.strides[0] + column * array.strides[1];
        std::uint64_t number = 0;
        std::memcpy(&number, static_cast<const std::byte*>(array.ptr) + offset, sizeof number);
        return number;
    };
    std::vector<Segment> segments;
    segments.reserve(static_cast<std::size_t>(array.shape[0]));
    for (py::ssize_t row = 0; row < array.shape[0]; ++row) {
        segments.push_back({cell(row, 0), cell(row, 1), cell(row, 2)});
    }
    return segments;
}

Segment to_segment(py::handle triple) {
    if (!PySequence_Check(triple.ptr())) throw_wrong_type("a segment", "a tuple (local, remote, size)", triple);
    const py::tuple numbers = checked(PySequence_Tuple(triple.ptr()));
    if (numbers.size() != 3) throw py::value_error("a segment must have three numbers: (local, remote, size)");
    return {to_number(numbers[0], "a segment's local offset"), to_number(numbers[1], "a segment's remote offset"),
            to_number(numbers[2], "a segment's size")};
}

} // namespace

py::object to_str(const std::string& text) {
    return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

py::object to_bytes(std::span<const std::byte> bytes) {
    return checked(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)));
}

py::object allocate_bytes(std::uint64_t size) {
    if (size > PY_SSIZE_T_MAX / 2) throw std::bad_alloc();
    PyObject* const bytes = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size));
    if (bytes) return py::reinterpret_steal<py::object>(bytes);
    PyErr_Clear();
    throw std::bad_alloc();
}

std::span<std::byte> room_in(py::handle bytes) {
    const auto size = static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()));
    return {reinterpret_cast<std::byte*>(PyBytes_AS_STRING(bytes.ptr())), size};
}

std::string to_text(py::handle value, const char* name) {
    if (!PyUnicode_Check(value.ptr())) throw_wrong_type(name, "a str", value);
    return py::reinterpret_borrow<py::str>(value);
}

std::uint64_t to_number_up_to(std::uint64_t most, py::handle value, const char* name) {
    if (!PyIndex_Check(value.ptr())) throw_wrong_type(name, "an int", value);
    const py::object integer = checked(PyNumber_Index(value.ptr()));
    const std::uint64_t number = PyLong_AsUnsignedLongLong(integer.ptr());
    if (!PyErr_Occurred() && number <= most) return number;
    PyErr_Clear();
    throw py::value_error(std::string(name) + " must be from 0 to " + std::to_string(most));
}

Access to_access(py::handle value) {
    return find_value(access_names, value, "access", "a uvrdma.Access");
}

Transport to_transport(py::handle value) {
    return find_value(transport_names, value, "transport", "a uvrdma.Transport");
}

Protocol to_protocol(py::handle value) {
    return find_value(protocol_names, value, "protocol", "a uvrdma.Protocol");
}

const char* name_of(Protocol protocol) {
    return find_name(protocol_names, protocol);
}

RemoteKey to_key(py::handle key) {
    static const py::handle address = interned("address");
    static const py::handle rkey = interned("rkey");
    static const py::handle size = interned("size");
    static const py::handle access = interned("access");
    if (!py::hasattr(key, rkey)) throw_wrong_type("the key", "a uvrdma.RemoteKey", key);
    return {to_number(key.attr(address), "a key's address"), to_number<std::uint32_t>(key.attr(rkey), "a key's rkey"),
            to_number(key.attr(size), "a key's size"), to_access(key.attr(access))};
}

py::tuple parts_of(const RemoteKey& key) {
    return py::make_tuple(key.address(), key.rkey(), key.size(), find_name(access_names, key.access()));
}

std::vector<Segment> to_segments(py::handle segments) {
    if (PyObject_CheckBuffer(segments.ptr())) {
        const py::buffer_info array = py::reinterpret_borrow<py::buffer>(segments).request();
        if (is_table_of_segments(array)) return copy_table(array);
    }
    std::vector<Segment> list;
    for (const py::handle triple : segments) list.push_back(to_segment(triple));
    return list;
}

} // namespace uvrdma::python
