#include "keywords.hpp"

#include "convert.hpp"
#include "errors.hpp"
#include "loan.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>

namespace uvrdma::python {
namespace {

// Longer times, such as infinity, are cut to these 31 years.
constexpr double most_seconds = 1e9;

void convert(py::handle value, const char* name, bool& field) {
    if (!PyBool_Check(value.ptr())) throw_wrong_type(name, "a bool", value);
    field = value.ptr() == Py_True;
}

template <std::unsigned_integral Number> void convert(py::handle value, const char* name, Number& field) {
    field = to_number<Number>(value, name);
}

void convert(py::handle value, const char* name, std::string& field) {
    field = to_text(value, name);
}

void convert(py::handle value, const char* /*name*/, Transport& field) {
    field = to_transport(value);
}

void convert(py::handle value, const char* /*name*/, Protocol& field) {
    field = to_protocol(value);
}

template <class Count, class Unit>
void convert(py::handle value, const char* name, std::chrono::duration<Count, Unit>& field) {
    using Time = std::chrono::duration<Count, Unit>;
    if (!PyNumber_Check(value.ptr())) throw_wrong_type(name, "a number of seconds", value);
    const double seconds = PyFloat_AsDouble(value.ptr());
    if (PyErr_Occurred()) throw py::error_already_set();
    if (std::isnan(seconds)) throw py::value_error(std::string(name) + " must be a number of seconds, not NaN");
    field = std::chrono::round<Time>(std::chrono::duration<double>(std::clamp(seconds, -most_seconds, most_seconds)));
    if (seconds > 0) field = std::max(field, Time(1)); // zero has a meaning of its own
}

template <class Field> void convert(py::handle value, const char* name, std::optional<Field>& field) {
    if (!value.is_none()) convert(value, name, field.emplace());
}

template <class Field> void read_option(const py::dict& keywords, const char* name, Field& field) {
    if (keywords.contains(name)) convert(keywords[name], name, field);
}

std::string bytes_in(const py::dict& keywords, const char* name) {
    return Loan::to_read(keywords[name], name).copy();
}

} // namespace

SessionOptions to_session_options(const py::dict& keywords) {
    SessionOptions options;
    read_option(keywords, "busy_poll", options.busy_poll);
    read_option(keywords, "keep_alive_timeout", options.keep_alive_timeout);
    read_option(keywords, "receive_budget", options.receive_budget);
    if (!keywords["secret"].is_none()) options.secret = bytes_in(keywords, "secret");
    return options;
}

Options to_options(const py::dict& keywords) {
    Options options;
    read_option(keywords, "transport", options.transport);
    read_option(keywords, "protocol", options.protocol);
    read_option(keywords, "timeout", options.timeout);
    read_option(keywords, "close_timeout", options.close_timeout);
    options.private_data = bytes_in(keywords, "private_data");
    read_option(keywords, "max_message_size", options.max_message_size);
    read_option(keywords, "max_queued_bytes", options.max_queued_bytes);
    read_option(keywords, "source_address", options.source_address);
    read_option(keywords, "traffic_class", options.traffic_class);
    read_option(keywords, "ack_timeout", options.ack_timeout);
    read_option(keywords, "crc", options.crc);
    read_option(keywords, "max_handshakes", options.max_handshakes);
    read_option(keywords, "receive_size", options.receive_size);
    read_option(keywords, "receive_count", options.receive_count);
    read_option(keywords, "speak_first_after", options.speak_first_after);
    read_option(keywords, "peer_to_peer", options.peer_to_peer);
    read_option(keywords, "disable_shared_memory", options.disable_shared_memory);
    return options;
}

GroupOptions to_group_options(const py::dict& keywords) {
    GroupOptions options;
    read_option(keywords, "transport", options.transport);
    read_option(keywords, "network_interface", options.network_interface);
    read_option(keywords, "send_only", options.send_only);
    read_option(keywords, "receive_count", options.receive_count);
    read_option(keywords, "max_queued_bytes", options.max_queued_bytes);
    read_option(keywords, "hop_limit", options.hop_limit);
    return options;
}

CallLimits to_call_limits(const py::dict& keywords) {
    CallLimits limits;
    read_option(keywords, "max_size", limits.max_size);
    read_option(keywords, "max_open_calls", limits.max_open_calls);
    read_option(keywords, "max_waiting_bytes", limits.max_waiting_bytes);
    return limits;
}

CallOptions to_call_options(py::handle timeout) {
    CallOptions options;
    convert(timeout, "timeout", options.timeout);
    return options;
}

} // namespace uvrdma::python
