// The session and its listeners.

#include "classes.hpp"
#include "convert.hpp"
#include "keywords.hpp"
#include "peer.hpp"
#include "serving.hpp"
#include "session_log.hpp"

#include <unordered_map>

namespace uvrdma::python {
namespace {

struct OpenListener {
    DriverPtr driver;
    Listener listener;
    std::string address;
    std::uint16_t port;

    void close() const {
        const Driver::Entry entry(*driver);
        listener.close();
    }
};

struct KeptConnection {
    DriverPtr driver;
    Attempt attempt;
    PendingPtr subscription;

    void cancel() {
        const Driver::Entry entry(*driver);
        attempt.cancel();
        if (subscription && !driver->is_stopped()) driver->finish(subscription);
        subscription.reset();
    }
};

class DrivenSession : public std::enable_shared_from_this<DrivenSession> {
public:
    DrivenSession(const py::object& loop, const SessionOptions& options)
        : driver_(Driver::start(loop, options)),
          plain_room_(std::make_shared<PlainRoom>(PlainRoom{.size = options.receive_budget})), log_(driver_) {}

    const DriverPtr& driver() const { return driver_; }

    OpenListener listen(py::handle address, py::object on_endpoint, py::object on_request, const py::dict& keywords) {
        const Driver::Entry entry(*driver_);
        const std::string text = to_text(address, "address");
        const Options options = to_options(keywords);
        log_.follow_logger();
        const PendingPtr subscription = driver_->add_callback(std::move(on_endpoint));
        try {
            const Listener listener = listen_without_gil(text, announce_to(subscription), options);
            const PendingPtr requests = on_request.is_none() ? nullptr : driver_->add_callback(std::move(on_request));
            if (requests) listener.on_request(ask(requests));
            listener.on_close(WithGil([driver = driver_, subscription, requests] {
                driver->finish(subscription);
                if (requests) driver->finish(requests);
            }));
            return {driver_, listener, listener.address(), listener.port()};
        } catch (const Error&) {
            driver_->discard(subscription);
            throw;
        }
    }

    KeptConnection keep_connected(py::handle address, py::object on_endpoint, const py::dict& keywords) {
        const Driver::Entry entry(*driver_);
        const std::string text = to_text(address, "address");
        const Options options = to_options(keywords);
        log_.follow_logger();
        const PendingPtr subscription = driver_->add_callback(std::move(on_endpoint));
        try {
            return {driver_, driver_->session().keep_connected(text, announce_to(subscription), options), subscription};
        } catch (const Error&) {
            driver_->discard(subscription);
            throw;
        }
    }

    py::object connect(py::handle address, const py::dict& keywords) {
        const Driver::Entry entry(*driver_);
        const std::string text = to_text(address, "address");
        const Options options = to_options(keywords);
        log_.follow_logger();
        const PendingPtr pending = driver_->add_watched_future();
        auto done = [self = shared_from_this(), pending](const Error& error, const Endpoint& endpoint) {
            if (!error) {
                pending->make_result = [peer = self->adopt(endpoint)] { return py::cast(peer); };
                pending->on_unwanted = [endpoint] { endpoint.close(); };
            }
            self->driver_->finish(pending, error);
        };
        const Attempt attempt = driver_->session().connect(text, WithGil(std::move(done)), options);
        pending->on_unwanted = [attempt] { attempt.cancel(); };
        return pending->future;
    }

    py::list endpoints() const {
        const Driver::Entry entry(*driver_);
        std::vector<PeerPtr> peers;
        if (!driver_->is_stopped()) {
            for (const Endpoint& endpoint : driver_->session().endpoints()) {
                if (const auto found = peers_.find(endpoint); found != peers_.end()) peers.emplace_back(found->second);
            }
        }
        py::list list;
        for (const PeerPtr& peer : peers) list.append(peer);
        return list;
    }

    py::tuple counters() const {
        const Driver::Entry entry(*driver_);
        const SessionCounters now = driver_->session().counters();
        return py::make_tuple(now.connections_open, now.connections_accepted, now.connections_refused,
                              now.connections_failed, now.receive_budget_used, now.registered_bytes, now.registrations,
                              now.fallbacks, now.messages_sent, now.messages_received, now.bytes_sent,
                              now.bytes_received, now.bytes_written, now.bytes_read);
    }

    /// A future that is done once everything has closed, or None if the session is gone.
    py::object close() {
        const Driver::Entry entry(*driver_);
        if (driver_->is_stopped()) return py::none();
        for (const auto& [endpoint, peer] : peers_) PeerPtr(peer)->note_own_end();
        const PendingPtr pending = driver_->add_future();
        driver_->session().close(WithGil([driver = driver_, pending] { driver->finish(pending); }));
        return pending->future;
    }

    /// For the garbage collector, which may be on any thread. Returns whether the session was still there.
    bool close_unawaited() {
        if (driver_->is_stopped()) return false;
        driver_->defer([self = shared_from_this(), driver = driver_] {
            if (driver->is_stopped()) return;
            driver->session().close(WithGil([self, driver] { driver->defer([driver] { driver->abort(); }); }));
        });
        return true;
    }

    void abort() const {
        const Driver::Entry entry(*driver_);
        driver_->abort();
    }

private:
    /// The library may wait for a name server.
    Listener listen_without_gil(const std::string& address, Callback<void(Endpoint)> on_endpoint,
                                const Options& options) {
        Session& session = driver_->session();
        const UnlockedStay stay;
        return session.listen(address, std::move(on_endpoint), options);
    }

    Callback<void(Request)> ask(const PendingPtr& subscription) {
        return WithGil([driver = driver_, subscription](const Request& request) {
            driver->notify(subscription, [driver, request] { return to_python(driver, request); });
        });
    }

    Callback<void(Endpoint)> announce_to(const PendingPtr& subscription) {
        return WithGil([self = shared_from_this(), subscription](const Endpoint& endpoint) {
            self->driver_->notify(subscription, [peer = self->adopt(endpoint)] { return py::cast(peer); });
        });
    }

    PeerPtr adopt(const Endpoint& endpoint) {
        auto on_end = [weak_self = weak_from_this(), endpoint] {
            if (const auto self = weak_self.lock()) self->peers_.erase(endpoint);
        };
        PeerPtr peer = Peer::adopt(driver_, endpoint, plain_room_, log_, std::move(on_end));
        peers_.emplace(endpoint, peer);
        return peer;
    }

    DriverPtr driver_;
    PlainRoomPtr plain_room_;
    SessionLog log_;
    std::unordered_map<Endpoint, std::weak_ptr<Peer>> peers_;
};

} // namespace

void define_session(py::module_& module) {
    py::class_<OpenListener>(module, "Listener")
        .def_readonly("address", &OpenListener::address)
        .def_readonly("port", &OpenListener::port)
        .def("close", &OpenListener::close);

    py::class_<KeptConnection>(module, "Attempt").def("cancel", &KeptConnection::cancel);

    using Self = DrivenSession;
    py::class_<Self, std::shared_ptr<Self>>(module, "Session")
        .def(py::init([](const py::object& loop, const py::dict& keywords) {
            return std::make_shared<Self>(loop, to_session_options(keywords));
        }))
        .def("listen", &Self::listen)
        .def("keep_connected", &Self::keep_connected)
        .def("connect", &Self::connect)
        .def("join", [](const Self& self, py::handle address,
                        const py::dict& keywords) { return join(self.driver(), address, keywords); })
        .def("expose", [](const Self& self, py::handle memory,
                          py::handle access) { return expose(self.driver(), memory, access); })
        .def("allocate", [](const Self& self, py::handle size) { return allocate(self.driver(), size); })
        .def("endpoints", &Self::endpoints)
        .def("counters", &Self::counters)
        .def("close", &Self::close)
        .def("serve_and_select", [](const Self& self, int epoll,
                                    py::handle seconds) { return serve_and_select(*self.driver(), epoll, seconds); })
        .def("is_inherited", [](const Self& self) { return self.driver()->is_inherited(); })
        .def("close_unawaited", &Self::close_unawaited)
        .def("abort", &Self::abort);
}

} // namespace uvrdma::python
