#include "dlpack.hpp"

#include "loan.hpp"

#include <string>

namespace uvrdma::python::dlpack {
namespace {

constexpr std::int32_t host_device = 1;
constexpr std::uint64_t read_only_flag = 1;
constexpr std::uint64_t copied_flag = 2;

/// What a capsule holds before DLPack 1.0.
struct Unversioned {
    static constexpr const char* capsule_name = "dltensor";

    Tensor tensor;
    void* context;
    void (*give_back)(Unversioned*);
};

struct Versioned {
    static constexpr const char* capsule_name = "dltensor_versioned";

    std::uint32_t major_version;
    std::uint32_t minor_version;
    void* context;
    void (*give_back)(Versioned*);
    std::uint64_t flags;
    Tensor tensor;
};

py::handle helpers() {
    static const py::handle module = py::module_::import("uvrdma._dlpack").release();
    return module;
}

/// Null if `capsule` is anything else, or if a consumer has taken its contents.
template <class Managed> Managed* contents_of(PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::capsule_name)) return nullptr;
    return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::capsule_name));
}

template <class Managed> struct Export {
    Managed managed{};
    Loan loan;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;

    /// A consumer may call this on any thread, and even after Python has ended.
    static void give_back(Managed* managed) {
        if (!Py_IsInitialized()) return;
        ThreadExitGuard guard;
        const PyGILState_STATE state = PyGILState_Ensure();
        guard.note_return();
        {
            const py::error_scope exception_in_flight;
            delete static_cast<Export*>(managed->context);
        }
        PyGILState_Release(state);
    }

    static void drop_capsule(PyObject* capsule) {
        if (auto* const untaken = contents_of<Managed>(capsule)) give_back(untaken);
    }
};

template <class Managed> py::object make_capsule(Loan loan, ElementType type, std::vector<std::int64_t> shape) {
    auto lent = std::make_unique<Export<Managed>>();
    lent->shape = std::move(shape);
    lent->strides.resize(lent->shape.size());
    std::int64_t count = 1;
    for (std::size_t axis = lent->shape.size(); axis-- > 0;) {
        lent->strides[axis] = count;
        count *= lent->shape[axis];
    }
    if (count * type.bits * type.lanes / 8 != std::ssize(loan.bytes())) {
        throw py::value_error("the memory of this tensor has changed its size");
    }

    Managed& managed = lent->managed;
    managed.tensor = {.data = loan.writable_bytes().data(),
                      .device_type = host_device,
                      .device_number = 0,
                      .dimensions = static_cast<std::int32_t>(lent->shape.size()),
                      .type = type,
                      .shape = lent->shape.data(),
                      .strides = lent->strides.data(),
                      .byte_offset = 0};
    managed.context = lent.get();
    managed.give_back = Export<Managed>::give_back;
    if constexpr (std::is_same_v<Managed, Versioned>) {
        managed.major_version = 1;
        managed.minor_version = 1; // it has brought the types of 8 bits and fewer
        managed.flags = loan.is_read_only() ? read_only_flag : 0;
    }
    lent->loan = std::move(loan);
    py::object capsule = checked(PyCapsule_New(&managed, Managed::capsule_name, Export<Managed>::drop_capsule));
    [[maybe_unused]] const auto* const owned_by_capsule = lent.release();
    return capsule;
}

} // namespace

bool is_exported_by(py::handle owner) {
    static const py::handle method = interned("__dlpack__");
    return !PyType_Check(owner.ptr()) && py::hasattr(owner, method);
}

Import import_from(py::handle owner, const char* name) {
    static const py::handle take_capsule = interned("take_capsule");
    static const py::handle require_host = interned("require_host");
    Import import{.capsule = call_method(helpers(), take_capsule, owner, py::str(name))};
    const auto* const versioned = contents_of<Versioned>(import.capsule.ptr());
    if (versioned && versioned->major_version == 1) {
        import.tensor = &versioned->tensor;
        // Writing to a copy would change nothing that the caller sees.
        import.is_read_only = (versioned->flags & (read_only_flag | copied_flag)) != 0;
    } else if (const auto* const unversioned = contents_of<Unversioned>(import.capsule.ptr())) {
        import.tensor = &unversioned->tensor;
    }
    if (!import.tensor || import.tensor->dimensions < 0) {
        throw py::type_error(std::string(name) + " has given no tensor in version 0 or 1 of DLPack");
    }

    const Tensor& tensor = *import.tensor;
    if (tensor.device_type != host_device) {
        call_method(helpers(), require_host, py::int_(tensor.device_type), py::int_(tensor.device_number),
                    py::str(name));
    }
    const int bits = tensor.type.bits * tensor.type.lanes;
    if (bits == 0 || bits % 8 != 0) {
        throw py::type_error(std::string(name) + " has elements of " + std::to_string(bits) +
                             " bits: view it as bytes");
    }
    return import;
}

py::object export_from(py::handle owner, ElementType type, std::vector<std::int64_t> shape, bool is_versioned) {
    Loan loan = Loan::to_read(owner, "a tensor that is exported");
    if (is_versioned) return make_capsule<Versioned>(std::move(loan), type, std::move(shape));
    if (loan.is_read_only()) throw py::buffer_error("read-only memory can be exported only with DLPack 1.0 or later");
    return make_capsule<Unversioned>(std::move(loan), type, std::move(shape));
}

} // namespace uvrdma::python::dlpack
