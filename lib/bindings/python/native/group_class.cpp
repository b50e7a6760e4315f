// The membership of a multicast group.

#include "classes.hpp"
#include "convert.hpp"
#include "keywords.hpp"
#include "waiting.hpp"

#include <uvrdma/layer.hpp>

namespace uvrdma::python {
namespace {

class Membership : public std::enable_shared_from_this<Membership> {
public:
    Membership(const DriverPtr& driver, Group group, GroupOptions options)
        : driver_(driver), group_(std::move(group)), options_(std::move(options)), ending_(driver), receivers_(driver) {
        layering::LayerAccess::admit_all(group_); // each sender waits for its own message
    }

    void hook_callbacks() {
        const auto self = shared_from_this();
        group_.on_close(WithGil([self](const Error& error) {
            self->ending_.set(error);
            self->receivers_.wake_all();
        }));
        if (options_.send_only) return;
        group_.recv(WithGil([self](Buffer message, const std::string& sender) {
            if (self->arrivals_.size() >= self->options_.receive_count) return;
            self->arrivals_.push_back({std::move(message), sender});
            self->receivers_.wake_one();
        }));
    }

    py::object wait_joined() {
        const Driver::Entry entry(*driver_);
        const PendingPtr pending = driver_->add_future();
        group_.on_join(completion(pending));
        return pending->future;
    }

    py::object send(py::handle message) {
        const Driver::Entry entry(*driver_);
        const Loan loan = Loan::to_read(message, "the message");
        ending_.throw_if_failed();
        const PendingPtr pending = driver_->add_watched_future();
        group_.send(loan.bytes(), completion(pending));
        return pending->future;
    }

    py::object recv() {
        const Driver::Entry entry(*driver_);
        if (options_.send_only) throw Error(std::errc::not_supported, "this member of the group is send_only");
        if (!arrivals_.empty()) {
            const Arrival first = std::move(arrivals_.front());
            arrivals_.pop_front();
            return py::make_tuple(to_bytes(first.message.bytes()), to_str(first.sender));
        }
        ending_.throw_if_failed();
        if (ending_.outcome()) throw Error(Errc::closed, "this member has left the group");
        return receivers_.add();
    }

    void stop_waiting_for_message(py::handle future) { receivers_.withdraw(future); }
    void stop_waiting_for_end(py::handle future) { ending_.withdraw(future); }

    void leave() {
        const Driver::Entry entry(*driver_);
        leave_from_any_thread();
    }

    /// For the clean-up of a coroutine, which the collector may run anywhere.
    void leave_from_any_thread() {
        arrivals_.clear();
        driver_->run_on_thread([group = group_] { group.leave(); });
    }

    py::object wait_closed() {
        const Driver::Entry entry(*driver_);
        ending_.throw_if_failed();
        return ending_.wait();
    }

    bool is_open() const {
        const Driver::Entry entry(*driver_);
        return group_.is_open();
    }

    py::tuple facts() const {
        const Driver::Entry entry(*driver_);
        return py::make_tuple(group_.max_size(), to_string(group_.transport()), to_str(group_.fallback_reason()));
    }

private:
    struct Arrival {
        Buffer message;
        std::string sender;
    };

    Completion completion(const PendingPtr& pending) const {
        return WithGil([driver = driver_, pending](const Error& error) { driver->finish(pending, error); });
    }

    DriverPtr driver_;
    Group group_;
    GroupOptions options_;
    Ending ending_;
    std::deque<Arrival> arrivals_;
    WaitList receivers_;
};

} // namespace

py::object join(const DriverPtr& driver, py::handle address, const py::dict& keywords) {
    const Driver::Entry entry(*driver);
    const std::string text = to_text(address, "address");
    const GroupOptions options = to_group_options(keywords);
    const auto membership = std::make_shared<Membership>(driver, driver->session().join(text, options), options);
    membership->hook_callbacks();
    return py::cast(membership);
}

void define_group(py::module_& module) {
    py::class_<Membership, std::shared_ptr<Membership>>(module, "Group")
        .def("wait_joined", &Membership::wait_joined)
        .def("send", &Membership::send)
        .def("recv", &Membership::recv)
        .def("stop_waiting_for_message", &Membership::stop_waiting_for_message)
        .def("stop_waiting_for_end", &Membership::stop_waiting_for_end)
        .def("leave", &Membership::leave)
        .def("leave_from_any_thread", &Membership::leave_from_any_thread)
        .def("wait_closed", &Membership::wait_closed)
        .def("is_open", &Membership::is_open)
        .def("facts", &Membership::facts);
}

} // namespace uvrdma::python
