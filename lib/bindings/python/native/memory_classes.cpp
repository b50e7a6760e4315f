// Regions, keys, and the memory of `Session::allocate`.

#include "classes.hpp"
#include "convert.hpp"
#include "peer.hpp"

namespace uvrdma::python {
namespace {

/// The driver holds the region and its loan, so that both end with the session at the latest.
class Exposure {
public:
    Exposure(DriverPtr driver, PendingPtr held) : driver_(std::move(driver)), held_(std::move(held)) {}
    Exposure(const Exposure&) = delete;
    Exposure& operator=(const Exposure&) = delete;
    ~Exposure() {
        // Finishing also has the loop run, which does what the end of the region leaves to do.
        driver_->finish(held_);
        if (driver_->is_on_thread()) driver_->discard(held_);
    }

    py::tuple key(const Peer& peer) const {
        const Driver::Entry entry(*driver_);
        if (held_->is_finished) throw Error(Errc::closed, "the region is closed");
        if (peer.driver() != driver_) {
            throw Error(std::errc::invalid_argument, "the endpoint belongs to another session than the region");
        }
        return parts_of(key_for(peer.endpoint()));
    }

    void close() const {
        const Driver::Entry entry(*driver_);
        driver_->discard(held_);
    }

private:
    RemoteKey key_for(const Endpoint& endpoint) const {
        if (endpoint.device().empty()) return held_->region.key(endpoint);
        const UnlockedStay stay; // an adapter takes long to register much memory
        return held_->region.key(endpoint);
    }

    DriverPtr driver_;
    PendingPtr held_;
};

py::buffer_info describe(Buffer& buffer) {
    return {reinterpret_cast<std::uint8_t*>(buffer.data()), std::ssize(buffer)};
}

py::tuple key_from_bytes(py::handle bytes) {
    return parts_of(RemoteKey::from_bytes(Loan::to_read(bytes, "a key's bytes").bytes()));
}

py::object key_to_bytes(py::handle key) {
    return to_bytes(to_key(key).to_bytes());
}

py::tuple slice_key(py::handle key, py::handle offset, py::handle size) {
    return parts_of(to_key(key).slice(to_number(offset, "offset"), to_number(size, "size")));
}

} // namespace

py::object expose(const DriverPtr& driver, py::handle memory, py::handle access) {
    const Driver::Entry entry(*driver);
    const Access rights = to_access(access);
    const char* const name = rights == Access::read ? "the memory" : "memory that peers may write";
    Loan loan = rights == Access::read ? Loan::to_read(memory, name) : Loan::to_write(memory, name);
    Region region = driver->session().expose(loan.writable_bytes(), rights);
    const PendingPtr held = driver->add();
    held->loan = std::move(loan);
    held->region = std::move(region);
    return py::cast(std::make_unique<Exposure>(driver, held));
}

py::object allocate(const DriverPtr& driver, py::handle size) {
    const Driver::Entry entry(*driver);
    const auto count = to_number<std::size_t>(size, "size");
    Buffer buffer = driver->session().allocate(count);
    return checked(PyMemoryView_FromObject(py::cast(std::move(buffer)).ptr()));
}

void define_memory(py::module_& module) {
    py::class_<Exposure>(module, "Region").def("key", &Exposure::key).def("close", &Exposure::close);
    py::class_<Buffer>(module, "_Buffer", py::buffer_protocol(), py::module_local()).def_buffer(describe);
    module.def("key_from_bytes", key_from_bytes);
    module.def("key_to_bytes", key_to_bytes);
    module.def("slice_key", slice_key);
}

} // namespace uvrdma::python
