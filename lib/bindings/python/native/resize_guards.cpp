#include "resize_guards.hpp"

#include <algorithm>
#include <string_view>

namespace uvrdma::python {
namespace {

// A wrapper may lead to the whole program. Its array is among the nearest objects.
constexpr std::size_t max_searched_objects = 256;

/// This goes by the name, so that the package need not import NumPy.
bool is_numpy_array(PyObject* object) {
    for (const PyTypeObject* type = Py_TYPE(object); type; type = type->tp_base) {
        if (std::string_view(type->tp_name) == "numpy.ndarray") return true;
    }
    return false;
}

bool may_lead_to_array(PyObject* object) {
    if (PyType_Check(object) || PyModule_Check(object) || PyFunction_Check(object)) return false;
    return PyObject_IS_GC(object) || is_numpy_array(object);
}

/// A visitor for `tp_traverse`. The list has room already, so nothing is thrown through Python's frames.
int note_found(PyObject* object, void* list) {
    auto& found = *static_cast<std::vector<py::object>*>(list);
    if (found.size() == max_searched_objects) return 1;
    if (may_lead_to_array(object) &&
        std::ranges::find(found, object, [](const py::object& known) { return known.ptr(); }) == found.end()) {
        found.push_back(py::reinterpret_borrow<py::object>(object));
    }
    return 0;
}

/// The array at the end of a chain of views, and what that has its memory from.
std::pair<py::object, py::object> follow_views(py::object array) {
    static const py::handle base = interned("base");
    py::object lender = array.attr(base);
    while (is_numpy_array(lender.ptr())) {
        array = lender;
        lender = array.attr(base);
    }
    return {array, lender};
}

} // namespace

std::vector<py::object> guard_arrays_behind(py::handle lender) {
    std::vector<py::object> guards;
    if (!lender || !may_lead_to_array(lender.ptr())) return guards;
    std::vector<py::object> found;
    found.reserve(max_searched_objects);
    note_found(lender.ptr(), &found);
    for (std::size_t index = 0; index < found.size(); ++index) {
        const py::object next = found[index];
        if (is_numpy_array(next.ptr())) {
            const auto [array, arrays_lender] = follow_views(next);
            guards.push_back(py::weakref(array, py::handle()));
            note_found(arrays_lender.ptr(), &found);
        } else {
            Py_TYPE(next.ptr())->tp_traverse(next.ptr(), note_found, &found);
        }
    }
    return guards;
}

} // namespace uvrdma::python
