// The methods of an endpoint, with its operations on the peer's memory.

#include "classes.hpp"
#include "convert.hpp"
#include "errors.hpp"
#include "peer.hpp"

namespace uvrdma::python {
namespace {

// The usual send and `recv` are plain C functions, because pybind11's dispatch would be a good part of a round trip.

Peer& peer_in(PyObject* capsule) {
    return **static_cast<PeerPtr*>(PyCapsule_GetPointer(capsule, nullptr));
}

PyObject* send_directly(PyObject* capsule, PyObject* message) try {
    return py::bool_(peer_in(capsule).try_send_at_once(message)).release().ptr();
} catch (const std::exception&) {
    return raise_in_python();
}

PyObject* recv_directly(PyObject* capsule, PyObject* /*nothing*/) try {
    return peer_in(capsule).recv().release().ptr();
} catch (const std::exception&) {
    return raise_in_python();
}

py::tuple send_and_recv(const PeerPtr& peer) {
    static PyMethodDef send{"try_send", send_directly, METH_O, nullptr};
    static PyMethodDef recv{"recv", recv_directly, METH_NOARGS, nullptr};
    const py::capsule capsule(new PeerPtr(peer), [](void* kept) { delete static_cast<PeerPtr*>(kept); });
    return py::make_tuple(checked(PyCFunction_New(&send, capsule.ptr())),
                          checked(PyCFunction_New(&recv, capsule.ptr())));
}

py::object write(const PeerPtr& peer, py::handle key, py::handle data) {
    const Driver::Entry entry(*peer->driver());
    const RemoteKey target = to_key(key);
    return peer->submit(Loan::to_read(data, "the data"), [peer, target](const PendingPtr& pending) {
        peer->endpoint().write(target, peer->lend_to_read(pending), peer->completion(pending));
    });
}

py::object write_and_notify(const PeerPtr& peer, py::handle key, py::handle data, py::handle notice) {
    const Driver::Entry entry(*peer->driver());
    peer->require_messages();
    const RemoteKey target = to_key(key);
    const Loan message = Loan::to_read(notice, "the notice");
    return peer->submit(Loan::to_read(data, "the data"), [&](const PendingPtr& pending) {
        peer->endpoint().write_and_notify(target, peer->lend_to_read(pending), message.bytes(),
                                          peer->completion_with_room(pending));
    });
}

py::object write_many(const PeerPtr& peer, py::handle key, py::handle source, py::handle segments) {
    const Driver::Entry entry(*peer->driver());
    auto start = [peer, target = to_key(key), list = to_segments(segments)](const PendingPtr& pending) {
        peer->endpoint().write_many(target, peer->lend_to_read(pending), list, peer->completion(pending));
    };
    return peer->submit(Loan::to_read(source, "the source"), std::move(start));
}

py::object read(const PeerPtr& peer, py::handle key, py::handle into) {
    const Driver::Entry entry(*peer->driver());
    const RemoteKey source = to_key(key);
    if (into.is_none()) {
        auto start = [peer, source](const PendingPtr& pending) {
            peer->endpoint().read(source, borrow(room_in(pending->target)), peer->completion(pending));
        };
        return peer->submit({}, std::move(start), allocate_bytes(source.size()));
    }
    return peer->submit(Loan::to_write(into, "the buffer to read into"), [peer, source](const PendingPtr& pending) {
        const Borrowed<std::byte> room = peer->lend_to_fill(pending);
        const std::array whole{Segment{.size = room.bytes.size()}};
        peer->endpoint().read(source, room, peer->completion(pending, whole));
    });
}

py::object read_many(const PeerPtr& peer, py::handle key, py::handle into, py::handle segments) {
    const Driver::Entry entry(*peer->driver());
    auto start = [peer, source = to_key(key), list = to_segments(segments)](const PendingPtr& pending) {
        const Borrowed<std::byte> room = peer->lend_to_fill(pending);
        peer->endpoint().read_many(source, room, list, peer->completion(pending, list));
    };
    return peer->submit(Loan::to_write(into, "the buffer to read into"), std::move(start));
}

Callback<void(const Error&, std::uint64_t)> atomic_completion(const PeerPtr& peer, const PendingPtr& pending) {
    return WithGil([peer, pending](const Error& error, std::uint64_t old_value) {
        pending->make_result = [old_value]() -> py::object { return py::int_(old_value); };
        peer->finish(pending, error);
    });
}

py::object fetch_add(const PeerPtr& peer, py::handle key, py::handle amount) {
    const Driver::Entry entry(*peer->driver());
    auto start = [peer, target = to_key(key), number = to_number(amount, "amount")](const PendingPtr& pending) {
        peer->endpoint().fetch_add(target, number, atomic_completion(peer, pending));
    };
    return peer->submit({}, std::move(start));
}

py::object compare_swap(const PeerPtr& peer, py::handle key, py::handle expected, py::handle desired) {
    const Driver::Entry entry(*peer->driver());
    const RemoteKey target = to_key(key);
    const std::uint64_t old_value = to_number(expected, "expected");
    const std::uint64_t new_value = to_number(desired, "desired");
    return peer->submit({}, [peer, target, old_value, new_value](const PendingPtr& pending) {
        peer->endpoint().compare_swap(target, old_value, new_value, atomic_completion(peer, pending));
    });
}

py::object flush(const PeerPtr& peer) {
    const Driver::Entry entry(*peer->driver());
    return peer->submit({}, [peer](const PendingPtr& pending) { peer->endpoint().flush(peer->completion(pending)); });
}

py::dict facts(const Peer& peer) {
    const Driver::Entry entry(*peer.driver());
    const Endpoint& endpoint = peer.endpoint();
    py::dict all;
    all["protocol"] = name_of(endpoint.protocol());
    all["transport"] = to_string(endpoint.transport());
    all["shares_memory"] = endpoint.shares_memory();
    all["is_encrypted"] = endpoint.is_encrypted();
    all["device"] = to_str(endpoint.device());
    all["fallback_reason"] = to_str(endpoint.fallback_reason());
    all["local_address"] = to_str(endpoint.local_address());
    all["peer_address"] = to_str(endpoint.peer_address());
    all["private_data"] = py::bytes(endpoint.private_data());
    all["max_message_size"] = endpoint.max_message_size();
    all["max_queued_bytes"] = endpoint.max_queued_bytes();
    return all;
}

py::tuple counters(const Peer& peer) {
    const Driver::Entry entry(*peer.driver());
    const Counters now = peer.endpoint().counters();
    return py::make_tuple(now.messages_sent, now.messages_received, now.bytes_sent, now.bytes_received,
                          now.bytes_written, now.bytes_read, now.credit_stalls, now.registered_bytes);
}

bool is_open(const Peer& peer) {
    const Driver::Entry entry(*peer.driver());
    return peer.endpoint().is_open();
}

std::size_t queued_bytes(const Peer& peer) {
    const Driver::Entry entry(*peer.driver());
    return peer.endpoint().queued_bytes();
}

void log_once(Peer& peer, const std::string& line) {
    const Driver::Entry entry(*peer.driver());
    peer.lost_work().log_once(line);
}

} // namespace

void define_endpoint(py::module_& module) {
    // This comes later than `atexit`: the program's own handlers may still close, and a session that is collected with
    // the modules has its own line.
    Py_AtExit(LostWork::report_at_exit);
    module.def("report_at_exit", LostWork::report_at_exit);
    py::class_<Peer, PeerPtr>(module, "Endpoint")
        .def("send_and_recv", send_and_recv)
        .def("stop_waiting_for_message",
             [](const Peer& peer, py::handle future) { peer.mailbox().receivers().withdraw(future); })
        .def("put_back", [](const Peer& peer, const py::bytes& message) { peer.mailbox().put_back(message); })
        .def("raise_closed", &Peer::throw_closed)
        .def("send", &Peer::send)
        .def("write", write)
        .def("write_and_notify", write_and_notify)
        .def("write_many", write_many)
        .def("read", read)
        .def("read_many", read_many)
        .def("fetch_add", fetch_add)
        .def("compare_swap", compare_swap)
        .def("flush", flush)
        .def("close", &Peer::close)
        .def("close_from_any_thread", &Peer::close_from_any_thread)
        .def("abort", &Peer::abort)
        .def("abort_from_any_thread", &Peer::abort_from_any_thread)
        .def("has_failed", &Peer::has_failed)
        .def("is_over", &Peer::is_over)
        .def("wait_closed", &Peer::wait_closed)
        .def("stop_waiting_for_end", [](Peer& peer, py::handle future) { peer.ending().withdraw(future); })
        .def("has_dropped_sends", [](const Peer& peer) { return peer.lost_work().has_dropped_sends(); })
        .def("log_once", log_once)
        .def("facts", facts)
        .def("counters", counters)
        .def("is_open", is_open)
        .def("queued_bytes", queued_bytes);
}

} // namespace uvrdma::python
