#include "base/errors.hpp"
#include "endpoint/connection.hpp"

namespace uvrdma::detail {
namespace {

using Kind = Operation::Kind;

// A stream's reader holds one message at a time, whatever the size of the writes.
constexpr std::size_t max_stream_message = 256 * kibibyte;
constexpr std::size_t min_flush_limit = 1024;

const char* name_of(Kind kind) {
    switch (kind) {
    case Kind::send: return "send to ";
    case Kind::write: return "write to ";
    case Kind::read: return "read from ";
    case Kind::atomic: return "atomic operation on ";
    case Kind::flush: return "flush to ";
    default: return "post to ";
    }
}

void aim(Operation& operation, const RemoteKey& key) {
    operation.remote_address = key.address();
    operation.rkey = key.rkey();
}

/// Makes the payload's bytes last as long as the operation.
Error hold(Operation& operation, Payload& payload) {
    if (Internals::owner(payload)) {
        operation.owner = std::move(Internals::owner(payload));
        operation.bytes = operation.owner();
    } else if (Internals::is_borrowed(payload) && operation.done) {
        operation.bytes = Internals::bytes(payload);
    } else {
        operation.block = copy_to_block(Internals::bytes(payload));
        if (!operation.block) return out_of_memory(Internals::bytes(payload).size());
        operation.bytes = operation.block->bytes();
    }
    return {};
}

} // namespace

OperationPtr Connection::make_operation(Kind kind, Completion& done) {
    auto operation = std::make_unique<Operation>(kind);
    operation->done = std::move(done);
    return operation;
}

Error Connection::refusal() const {
    if (stage_ != Stage::open) return {Errc::closed, "the endpoint is closed"};
    return {std::errc::no_buffer_space, describe_size(queued_bytes_) + " are queued, and max_queued_bytes is " +
                                            describe_size(max_queued_bytes_) + ": wait for callbacks, or raise it"};
}

Error Connection::check_key(const RemoteKey& key, Access access, std::uint64_t size) const {
    if (!admits()) return refusal();
    if ((static_cast<unsigned>(key.access()) & static_cast<unsigned>(access)) == 0) {
        return {std::errc::permission_denied,
                access == Access::read ? "the key does not allow reading" : "the key does not allow writing"};
    }
    if (size > key.size()) {
        return {std::errc::result_out_of_range,
                describe_size(size) + " do not fit a key to " + describe_size(key.size())};
    }
    if (access == Access::read && description_.link.max_reads == 0) {
        return {std::errc::not_supported, "the peer allows no reads"};
    }
    return {};
}

Error Connection::check_size(std::size_t message_size) const {
    if (!admits()) return refusal();
    if (message_size <= peer_max_message_size_) return {};
    const char* limit = is_framed() ? " is over the peer's max_message_size of " : " is over the device's limit of ";
    return {std::errc::message_size,
            "a message of " + describe_size(message_size) + limit + describe_size(peer_max_message_size_)};
}

Error Connection::check_atomic(const RemoteKey& key) const {
    for (const Access access : {Access::read, Access::write}) {
        if (Error error = check_key(key, access, sizeof(std::uint64_t))) return error;
    }
    if (key.address() % sizeof(std::uint64_t) != 0) {
        return {std::errc::invalid_argument, "the address is misaligned: it must be a multiple of 8"};
    }
    if (description_.link.has_atomics) {
        return description_.peer_lacks_atomics ? Error(std::errc::not_supported, "the peer's device has no atomics")
                                               : Error();
    }
    const std::string& device = description_.link.device;
    return {std::errc::not_supported, device.empty() ? "the peer's iWARP device is not known to have atomics"
                                                     : "the device " + device + " has no atomics"};
}

// A full queue is the very reason to flush, so flushes have a limit of their own.
Error Connection::check_flush() const {
    if (!is_open()) return refusal();
    if (!is_framed()) return {std::errc::not_supported, "the plain protocol has no flush"};
    const std::size_t limit = std::max(min_flush_limit, max_queued_bytes_ / Operation::fixed_cost);
    if (flushes_ < limit) return {};
    return {std::errc::no_buffer_space,
            std::to_string(limit) + " flushes are queued: wait for callbacks, or raise max_queued_bytes"};
}

/// Runs `start_it`, which starts nothing if it throws. With no callback to tell, a lack of memory ends the connection.
template <class Done, class Start> void Connection::attempt(const Done& done, const Start& start_it) {
    const bool has_callback = static_cast<bool>(done);
    try {
        start_it();
    } catch (const std::bad_alloc&) {
        if (has_callback) throw;
        fail_silent_operation(about_peer(no_memory()));
    }
}

inline bool Connection::try_send_alone(Bytes message) noexcept {
    if (!is_settled_ || gathering_ || message.size() > peer_max_message_size_) return false;
    bool is_sent = false;
    run_or_abort([&] { is_sent = outbox_.try_send_alone(message); });
    if (!is_sent) return false;
    gathering_ = true;
    framer_.expect_more(true);
    return true;
}

inline bool Connection::try_pack(Bytes message) noexcept {
    const bool is_next = transfers_.writes_posted() == transfers_.writes_added();
    if (!admits() || !is_framed() || message.size() > peer_max_message_size_ || !is_next) return false;
    bool is_packed = false;
    run_or_abort([&] { is_packed = outbox_.try_pack(message); });
    return is_packed;
}

void Connection::send(Payload& message, Completion& done) {
    if (done) return send_with_callback(message, done);
    if (try_send_alone(Internals::bytes(message))) return wake_for_messages();
    send_silently(message);
}

[[gnu::noinline]] void Connection::send_silently(Payload& message) {
    if (try_pack(Internals::bytes(message))) return kick();
    attempt(false, [&] { send_slowly(std::make_unique<Operation>(Kind::send), message); });
}

[[gnu::noinline]] void Connection::send_with_callback(Payload& message, Completion& done) {
    OperationPtr operation = make_operation(Kind::send, done); // first, since a packed message cannot be taken back
    const Bytes bytes = Internals::bytes(message);
    if (try_send_alone(bytes)) {
        await_packed(std::move(operation), bytes.size());
        wake();
    } else if (try_pack(bytes)) {
        await_packed(std::move(operation), bytes.size());
        kick();
    } else {
        send_slowly(std::move(operation), message);
    }
}

void Connection::await_packed(OperationPtr operation, std::size_t size) {
    operation->charge = Operation::fixed_cost + size;
    queued_bytes_ += operation->charge;
    outbox_.add_packed(std::move(operation));
}

void Connection::send_slowly(OperationPtr operation, Payload& message) {
    if (const Error error = check_size(Internals::bytes(message).size())) return refuse(std::move(operation), error);
    start_with(std::move(operation), message);
}

void Connection::send_bytes(Payload& data, Completion& done) {
    const bool has_callback = static_cast<bool>(done);
    try {
        OperationPtr operation = make_operation(Kind::send, done);
        // A full queue must not keep the end of file out.
        const bool is_end = is_open() && Internals::bytes(data).empty();
        Error error = is_end ? Error() : check_size(1);
        if (!error) error = hold(*operation, data);
        if (error) {
            if (is_open() && has_callback) fail_silent_operation(about_peer(error));
            return refuse(std::move(operation), error);
        }
        operation->max_part = std::min<std::uint64_t>(max_stream_message, peer_max_message_size_);
        start(std::move(operation));
    } catch (const std::bad_alloc&) {
        fail_silent_operation(about_peer(no_memory()));
        if (has_callback) throw;
    }
}

void Connection::finish_unsent(Completion& done, const Error& error) {
    if (!done && error) return fail_silent_operation(error);
    if (!done || loop_->is_stopped()) return;
    OperationPtr operation = make_operation(Kind::send, done);
    operation->error = error;
    finished_.push_refusal(std::move(operation));
    wake();
}

void Connection::write(const RemoteKey& target, Payload& data, Completion& done) {
    attempt(done, [&] {
        OperationPtr operation = make_operation(Kind::write, done);
        if (const Error error = check_key(target, Access::write, Internals::bytes(data).size())) {
            return refuse(std::move(operation), error);
        }
        aim(*operation, target);
        start_with(std::move(operation), data);
    });
}

void Connection::write_and_notify(const RemoteKey& target, Payload& data, Payload& notice, Completion& done) {
    attempt(done, [&] {
        OperationPtr operation = make_operation(Kind::write, done);
        auto message = std::make_unique<Operation>(Kind::send);
        Error error = check_key(target, Access::write, Internals::bytes(data).size());
        if (!error) error = check_size(Internals::bytes(notice).size());
        if (!error) error = hold(*message, notice);
        if (!error) error = hold(*operation, data);
        if (error) return refuse(std::move(operation), error);
        aim(*operation, target);
        start(std::move(operation));
        if (is_open()) start(std::move(message)); // else the write has found no memory, and tells so
    });
}

void Connection::atomic(const RemoteKey& target, const AtomicOperands& operands,
                        Callback<void(const Error&, std::uint64_t)>& done) {
    attempt(done, [&] {
        auto operation = std::make_unique<Operation>(Kind::atomic);
        operation->atomic_done = std::move(done);
        if (const Error error = check_atomic(target)) return refuse(std::move(operation), error);
        operation->block = make_block(sizeof(AtomicState));
        if (!operation->block) return refuse(std::move(operation), out_of_memory(sizeof(AtomicState)));
        auto* state = new (operation->block->data()) AtomicState{0, operands};
        operation->bytes = std::as_bytes(std::span(&state->old_value, 1));
        aim(*operation, target);
        start(std::move(operation));
    });
}

void Connection::read(const RemoteKey& source, Callback<void(const Error&, Buffer)>& done) {
    attempt(done, [&] {
        auto operation = std::make_unique<Operation>(Kind::read);
        operation->read_done = std::move(done);
        if (const Error error = check_key(source, Access::read, source.size())) {
            return refuse(std::move(operation), error);
        }
        operation->block = make_block(source.size());
        if (!operation->block) return refuse(std::move(operation), out_of_memory(source.size()));
        operation->bytes = operation->block->bytes();
        aim(*operation, source);
        start(std::move(operation));
    });
}

void Connection::read(const RemoteKey& source, MutableBytes target, Completion& done) {
    attempt(done, [&] {
        OperationPtr operation = make_operation(Kind::read, done);
        if (const Error error = check_key(source, Access::read, target.size())) {
            return refuse(std::move(operation), error);
        }
        if (!operation->done) {
            return refuse(std::move(operation), {std::errc::invalid_argument, "borrowed memory needs a callback"});
        }
        operation->bytes = target;
        aim(*operation, source);
        start(std::move(operation));
    });
}

void Connection::flush(Completion& done) {
    attempt(done, [&] {
        OperationPtr operation = make_operation(Kind::flush, done);
        if (const Error error = check_flush()) return refuse(std::move(operation), error);
        ++flushes_;
        start(std::move(operation));
    });
}

void Connection::post_foreign(Transport transport, BlockPtr request, Completion& done) {
    attempt(done, [&] {
        OperationPtr operation = make_operation(Kind::foreign, done);
        if (!admits()) return refuse(std::move(operation), refusal());
        if (is_framed() || description_.transport != transport) {
            return refuse(std::move(operation),
                          {std::errc::not_supported, std::string("a work request needs the plain protocol on the ") +
                                                         to_string(transport) + " transport"});
        }
        operation->bytes = request->bytes();
        operation->block = std::move(request);
        start(std::move(operation));
    });
}

void Connection::start_with(OperationPtr operation, Payload& payload) {
    if (const Error error = hold(*operation, payload)) return refuse(std::move(operation), error);
    start(std::move(operation));
}

void Connection::start(OperationPtr operation) {
    operation->charge = Operation::fixed_cost + operation->bytes.size();
    queued_bytes_ += operation->charge;
    if (is_framed() && (operation->kind == Kind::send || operation->kind == Kind::flush)) {
        operation->writes_before = transfers_.writes_added();
        outbox_.add(std::move(operation));
    } else {
        transfers_.add(std::move(operation));
    }
    if (nudges_after_first_operation_) start_nudging_once();
    kick();
}

void Connection::refuse(OperationPtr operation, const Error& error) {
    if (loop_->is_stopped()) return;
    operation->error = in_context(name_of(operation->kind) + description_.link.peer.to_string(), error);
    if (!operation->has_callback()) return fail_silent_operation(operation->error);
    finished_.push_refusal(std::move(operation));
    wake();
}

Counters Connection::counters() const {
    Counters now = counters_;
    now.credit_stalls = framer_.credits.receives.stalls() + framer_.credits.window.stalls();
    if (link_ && link_->facts().pins_memory)
        now.registered_bytes = link_->registered_bytes() + outbox_.registered_bytes();
    return now;
}

Link& Connection::link() const {
    if (!link_) throw Error(Errc::closed, "the endpoint is closed");
    return *link_;
}

} // namespace uvrdma::detail
