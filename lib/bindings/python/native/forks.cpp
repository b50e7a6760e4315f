#include "forks.hpp"

#include <pthread.h>
#include <unistd.h>

namespace uvrdma::python {
namespace {

pid_t current_process = 0;

void note_new_process() {
    current_process = getpid();
}

} // namespace

void watch_forks(const ForkHooks& hooks) {
    note_new_process();
    // The collector may run in a child before Python's own hooks do.
    if (pthread_atfork(nullptr, nullptr, note_new_process) != 0) throw std::bad_alloc();
    py::module_::import("os").attr("register_at_fork")(py::arg("before") = py::cpp_function(hooks.before),
                                                       py::arg("after_in_parent") = py::cpp_function(hooks.in_parent),
                                                       py::arg("after_in_child") = py::cpp_function(hooks.in_child));
}

pid_t this_process() {
    return current_process;
}

} // namespace uvrdma::python
