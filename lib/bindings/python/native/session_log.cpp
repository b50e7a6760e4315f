#include "session_log.hpp"

#include "convert.hpp"

namespace uvrdma::python {
namespace {

py::object logger() {
    static const py::handle get_logger = interned("getLogger");
    return call_method(py::module_::import("logging"), get_logger, py::str("uvrdma"));
}

bool logger_takes_lines() {
    static const py::handle name = interned("logger_takes_lines");
    return call_method(py::module_::import("uvrdma._log"), name).ptr() == Py_True;
}

} // namespace

SessionLog::SessionLog(DriverPtr driver)
    : driver_(std::move(driver)), subscription_(driver_->add_callback(logger().attr("warning"))) {
    follow_logger();
}

void SessionLog::follow_logger() const {
    Callback<void(std::string_view)> write_line;
    if (logger_takes_lines()) {
        write_line = WithGil([driver = driver_, subscription = subscription_](std::string_view line) {
            driver->notify(subscription, [text = std::string(line)] { return to_str(text); });
        });
    }
    if (!driver_->is_stopped()) driver_->on_log(std::move(write_line));
}

void SessionLog::write(const std::string& line) const {
    static const py::handle warning = interned("warning");
    if (logger_takes_lines()) {
        call_method(logger(), warning, to_str(line));
    } else if (driver_->is_stopped()) {
        print_without_session([&] { return line; });
    } else {
        driver_->on_log({});
        driver_->session().log(line);
    }
}

void print_without_session(Callback<std::string()> make_line) noexcept {
    uv_loop_t loop{};
    if (uv_loop_init(&loop) != 0) return;
    try {
        Session(&loop).log(make_line());
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): there is nobody left to tell
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

} // namespace uvrdma::python
