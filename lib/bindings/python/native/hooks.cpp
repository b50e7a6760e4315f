#include "hooks.hpp"

#include "errors.hpp"

namespace uvrdma::python {
namespace {

struct Hook {
    Callback<void()> action;
};

// This type is written with the C API, because pybind11 before 2.11 lets the collector see an object that is being
// destroyed.
struct DriverHook {
    PyObject base;
    DriverPtr* driver;
    bool is_owner;
};

py::handle driver_hook_type;
py::handle get_running_loop;
py::handle futures_module;

DriverHook& hook_in(PyObject* object) {
    return *reinterpret_cast<DriverHook*>(object);
}

PyObject* run_driver(PyObject* object, PyObject* /*arguments*/, PyObject* /*keywords*/) {
    const DriverPtr driver = *hook_in(object).driver; // the run may remove the hook from the loop
    try {
        driver->run();
        return py::none().release().ptr();
    } catch (const std::exception&) {
        return raise_in_python();
    }
}

int traverse_hook(PyObject* object, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(object));
    const DriverHook& hook = hook_in(object);
    return hook.is_owner ? (*hook.driver)->traverse(visit, arg) : 0;
}

void free_hook(PyObject* object) {
    PyObject_GC_UnTrack(object);
    const DriverHook& hook = hook_in(object);
    if (hook.is_owner) {
        const py::error_scope exception_in_flight;
        (*hook.driver)->destroy();
    }
    delete hook.driver;
    PyTypeObject* const type = Py_TYPE(object);
    type->tp_free(object);
    Py_DECREF(type);
}

py::object make_driver_hook_type() {
    std::array slots{PyType_Slot{Py_tp_call, reinterpret_cast<void*>(run_driver)},
                     PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(traverse_hook)},
                     PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(free_hook)}, PyType_Slot{0, nullptr}};
    PyType_Spec spec{"uvrdma._native._DriverHook", sizeof(DriverHook), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
    return checked(PyType_FromSpec(&spec));
}

} // namespace

void define_hooks(py::module_& module) {
    get_running_loop = py::object(py::module_::import("asyncio").attr("get_running_loop")).release();
    futures_module = py::module_::import("uvrdma._futures").release();
    driver_hook_type = make_driver_hook_type().release();
    py::class_<Hook>(module, "_Hook").def("__call__", [](Hook& hook) { hook.action(); });
}

py::object running_loop() {
    if (PyObject* const loop = PyObject_CallNoArgs(get_running_loop.ptr())) return checked(loop);
    if (!PyErr_ExceptionMatches(PyExc_RuntimeError)) throw py::error_already_set();
    PyErr_Clear();
    return py::none();
}

py::object make_runner(DriverPtr driver) {
    py::object runner = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(driver_hook_type.ptr()), 0));
    hook_in(runner.ptr()).driver = new DriverPtr(std::move(driver));
    return runner;
}

py::object make_owner(DriverPtr driver) {
    py::object owner = make_runner(std::move(driver));
    hook_in(owner.ptr()).is_owner = true;
    return owner;
}

py::object make_watched_future(py::handle loop, Callback<void()> give_up) {
    static const py::handle watch = interned("watch");
    return call_method(futures_module, watch, loop, py::cast(Hook{std::move(give_up)}));
}

void note_loan(py::handle future) {
    static const py::handle name = interned("note_loan");
    call_method(futures_module, name, future);
}

} // namespace uvrdma::python
