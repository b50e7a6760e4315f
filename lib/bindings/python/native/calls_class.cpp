// The calls of an endpoint, in both directions.

#include "classes.hpp"
#include "convert.hpp"
#include "keywords.hpp"
#include "peer.hpp"

namespace uvrdma::python {
namespace {

/// A call that the peer has made.
class IncomingCall {
public:
    IncomingCall(DriverPtr driver, Call call) : driver_(std::move(driver)), call_(std::move(call)) {}
    IncomingCall(const IncomingCall&) = delete;
    IncomingCall& operator=(const IncomingCall&) = delete;
    ~IncomingCall() {
        stop_watching();
        // Dropping the call answers it, and the collector may be on any thread.
        if (!is_answered_) driver_->defer([call = std::move(call_)] {});
    }

    std::uint32_t method() const { return call_.method(); }
    py::object take_request() const { return to_bytes(std::exchange(call_.request(), {}).bytes()); }

    // A handler asks these two before it works. Earlier ones may have kept the library from its input meanwhile.

    bool is_cancelled() const {
        driver_->catch_up();
        return call_.is_cancelled();
    }

    py::object time_left() const {
        driver_->catch_up();
        const auto time = call_.time_left();
        if (!time) return py::none();
        return py::float_(std::chrono::duration<double>(*time).count());
    }

    void on_cancel(py::object callback) {
        const Driver::Entry entry(*driver_);
        if (driver_->is_stopped()) return;
        watch_ = driver_->add_callback(std::move(callback));
        call_.on_cancel(WithGil([driver = driver_, watch = watch_](const Error&) {
            driver->notify(watch, []() -> py::object { return py::none(); });
        }));
    }

    void reply(py::handle reply) {
        const Driver::Entry entry(*driver_);
        call_.reply(Loan::to_read(reply, "the reply").bytes());
        note_answer();
    }

    void fail(int cause, const std::string& why) {
        const Driver::Entry entry(*driver_);
        call_.fail(static_cast<std::errc>(cause), why);
        note_answer();
    }

private:
    void note_answer() {
        is_answered_ = true;
        stop_watching();
    }

    void stop_watching() {
        if (watch_) driver_->finish(watch_);
    }

    DriverPtr driver_;
    Call call_;
    PendingPtr watch_;
    bool is_answered_ = false;
};

struct PeerCalls {
    PeerPtr peer;
};

PeerCalls start_calls(const PeerPtr& peer, const py::dict& keywords) {
    const Driver::Entry entry(*peer->driver());
    const CallLimits limits = to_call_limits(keywords);
    peer->driver()->session();
    peer->start_calls(limits);
    return {peer};
}

void serve(const PeerCalls& calls, py::object on_call) {
    const DriverPtr& driver = calls.peer->driver();
    const Driver::Entry entry(*driver);
    const PendingPtr subscription = driver->add_callback(std::move(on_call));
    calls.peer->keep_handler(subscription);
    calls.peer->calls().serve(WithGil([driver, subscription](Call call) {
        driver->notify(subscription, [driver, kept = std::move(call)] {
            return py::cast(std::make_unique<IncomingCall>(driver, kept));
        });
    }));
}

/// The callback also runs if the session is aborted, which settles the call as well.
Callback<void()> settling_callback(const DriverPtr& driver, py::object on_settled) {
    if (on_settled.is_none()) return {};
    const PendingPtr pending = driver->add_callback(std::move(on_settled));
    pending->make_result = []() -> py::object { return py::none(); };
    return WithGil([driver, pending] { driver->finish(pending); });
}

py::object call(const PeerCalls& calls, py::handle method, py::handle request, py::handle timeout,
                py::object on_settled) {
    const DriverPtr& driver = calls.peer->driver();
    const Driver::Entry entry(*driver);
    const auto number = to_number<std::uint32_t>(method, "method");
    const Loan loan = Loan::to_read(request, "the request");
    CallOptions options = to_call_options(timeout);

    const PendingPtr pending = driver->add_watched_future();
    options.on_settled = settling_callback(driver, std::move(on_settled));
    auto done = [peer = calls.peer, pending](const Error& error, Buffer reply) {
        pending->make_result = [kept = std::move(reply)] { return to_bytes(kept.bytes()); };
        peer->finish(pending, error);
    };
    const Ticket ticket = calls.peer->calls().call(number, loan.bytes(), WithGil(std::move(done)), std::move(options));
    pending->on_unwanted = [ticket] { ticket.cancel(); };
    return pending->future;
}

} // namespace

void define_calls(py::module_& module) {
    py::class_<IncomingCall>(module, "Call")
        .def("method", &IncomingCall::method)
        .def("take_request", &IncomingCall::take_request)
        .def("is_cancelled", &IncomingCall::is_cancelled)
        .def("time_left", &IncomingCall::time_left)
        .def("on_cancel", &IncomingCall::on_cancel)
        .def("reply", &IncomingCall::reply)
        .def("fail", &IncomingCall::fail);
    py::class_<PeerCalls>(module, "Calls").def(py::init(&start_calls)).def("serve", serve).def("call", call);
}

} // namespace uvrdma::python
