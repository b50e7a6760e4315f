// A client that waits for its listener's decision.

#include "classes.hpp"
#include "convert.hpp"

namespace uvrdma::python {
namespace {

class WaitingClient {
public:
    WaitingClient(DriverPtr driver, Request request) : driver_(std::move(driver)), request_(std::move(request)) {}
    WaitingClient(const WaitingClient&) = delete;
    WaitingClient& operator=(const WaitingClient&) = delete;
    ~WaitingClient() {
        driver_->defer([request = std::move(request_)] {}); // the collector may be on any thread
    }

    py::tuple facts() const {
        const Driver::Entry entry(*driver_);
        return py::make_tuple(py::bytes(request_.private_data()), to_str(request_.peer_address()));
    }

    void accept(py::handle private_data) const {
        const Driver::Entry entry(*driver_);
        if (private_data.is_none()) {
            request_.accept();
        } else {
            request_.accept(Loan::to_read(private_data, "private_data").copy());
        }
    }

    void reject(py::handle private_data) const {
        const Driver::Entry entry(*driver_);
        request_.reject(Loan::to_read(private_data, "private_data").copy());
    }

    /// For the end of a decision's task. Unlike `reject`, it does not throw in a forked child.
    void reject_from_any_thread() const {
        driver_->run_on_thread([request = request_] { request.reject(); });
    }

private:
    DriverPtr driver_;
    Request request_;
};

} // namespace

py::object to_python(const DriverPtr& driver, const Request& request) {
    return py::cast(std::make_unique<WaitingClient>(driver, request));
}

void define_request(py::module_& module) {
    py::class_<WaitingClient>(module, "Request")
        .def("facts", &WaitingClient::facts)
        .def("accept", &WaitingClient::accept)
        .def("reject", &WaitingClient::reject)
        .def("reject_from_any_thread", &WaitingClient::reject_from_any_thread);
}

} // namespace uvrdma::python
