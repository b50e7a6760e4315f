#include "classes.hpp"
#include "errors.hpp"
#include "forks.hpp"
#include "hooks.hpp"

namespace uvrdma::python {
namespace {

void prepare_fork() {
    Driver::recall_threads(std::chrono::steady_clock::duration::max());
}

void begin_child() {
    UnlockedStay::forget_other_threads();
    Driver::destroy_inherited();
}

/// A thread that stays away for longer is waiting for a name server, and must not hold the exit up.
void prepare_exit() {
    Driver::recall_threads(std::chrono::seconds(1));
}

} // namespace
} // namespace uvrdma::python

PYBIND11_MODULE(_native, module) {
    using namespace uvrdma::python;
    module.doc() = "The compiled part of uvrdma. It is private, and may change in any release.";
    define_errors(module);
    define_hooks(module);
    watch_forks({.before = prepare_fork, .in_parent = UnlockedStay::lift_ban, .in_child = begin_child});
    py::module_::import("atexit").attr("register")(py::cpp_function(prepare_exit));
    define_arrays(module);
    define_endpoint(module);
    define_calls(module);
    define_group(module);
    define_memory(module);
    define_request(module);
    define_session(module);
}
