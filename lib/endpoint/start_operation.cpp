#include "endpoint/start_operation.hpp"

#include "endpoint/operation_checks.hpp"

namespace uvrdma::detail {
namespace {

using Kind = Operation::Kind;

/// The start of an error message, which the peer's address follows.
const char* describe(Kind kind) {
    switch (kind) {
    case Kind::send: return "send to ";
    case Kind::write: return "write to ";
    case Kind::read: return "read from ";
    case Kind::atomic: return "atomic operation on ";
    case Kind::flush: return "flush to ";
    default: return "post to ";
    }
}

OperationPtr make_operation(Kind kind, Completion& done) {
    auto operation = std::make_unique<Operation>(kind);
    operation->done = std::move(done);
    return operation;
}

void set_remote_memory(Operation& operation, const RemoteKey& key) {
    operation.remote_address = key.address();
    operation.rkey = key.rkey();
}

/// Makes the payload's bytes last as long as the operation.
Error keep_payload(Operation& operation, Payload& payload) {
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

/// Gives the operation memory of its own, for what comes back.
Error allocate_result(Operation& operation, std::uint64_t size) {
    operation.block = make_block(size);
    if (!operation.block) return out_of_memory(size);
    operation.bytes = operation.block->bytes();
    return {};
}

Error store_operands(Operation& operation, const AtomicOperands& operands) {
    if (Error error = allocate_result(operation, sizeof(AtomicState))) return error;
    auto* state = new (operation.block->data()) AtomicState{0, operands};
    operation.bytes = std::as_bytes(std::span(&state->old_value, 1));
    return {};
}

void refuse(Connection& connection, OperationPtr operation, const Error& error) {
    if (connection.loop().is_stopped()) return;
    operation->error = in_context(describe(operation->kind) + connection.description().link.peer.to_string(), error);
    if (operation->has_callback()) {
        connection.call_back_unstarted(std::move(operation));
    } else {
        connection.fail_operation_without_callback(operation->error);
    }
}

void start_or_refuse(Connection& connection, OperationPtr operation, const Error& refusal) {
    if (refusal) {
        refuse(connection, std::move(operation), refusal);
    } else {
        connection.start(std::move(operation));
    }
}

/// Runs `start`, which starts nothing if it throws. With no callback to tell, a lack of memory ends the connection.
template <class Start> void guard_start(Connection& connection, bool has_callback, const Start& start) {
    try {
        start();
    } catch (const std::bad_alloc&) {
        if (has_callback) throw;
        connection.fail_operation_without_callback(connection.about_peer(no_memory()));
    }
}

void queue_send(Connection& connection, OperationPtr operation, Payload& message) {
    Error refusal = check_message(connection, Internals::bytes(message).size());
    if (!refusal) refusal = keep_payload(*operation, message);
    start_or_refuse(connection, std::move(operation), refusal);
}

// These two are not inlined, so that the short cut in `start_send` stays small.
[[gnu::noinline]] void send_without_callback(Connection& connection, Payload& message) {
    if (connection.try_pack(Internals::bytes(message))) {
        connection.post_now_or_gather();
        return;
    }
    guard_start(connection, false, [&] { queue_send(connection, std::make_unique<Operation>(Kind::send), message); });
}

[[gnu::noinline]] void send_with_callback(Connection& connection, Payload& message, Completion& done) {
    OperationPtr operation = make_operation(Kind::send, done); // first, since a packed message cannot be taken back
    const Bytes bytes = Internals::bytes(message);
    if (connection.try_send_alone(bytes)) {
        connection.call_back_when_sent(std::move(operation), bytes.size());
    } else if (connection.try_pack(bytes)) {
        connection.call_back_when_sent(std::move(operation), bytes.size());
        connection.post_now_or_gather();
    } else {
        queue_send(connection, std::move(operation), message);
    }
}

} // namespace

void start_send(Connection& connection, Payload& message, Completion& done) {
    if (done) {
        send_with_callback(connection, message, done);
    } else if (!connection.try_send_alone(Internals::bytes(message))) {
        send_without_callback(connection, message);
    }
}

void start_write(Connection& connection, const RemoteKey& target, Payload& data, Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::write, done);
        set_remote_memory(*operation, target);
        Error refusal = check_key(connection, target, Access::write, Internals::bytes(data).size());
        if (!refusal) refusal = keep_payload(*operation, data);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_write_and_notify(Connection& connection, const RemoteKey& target, Payload& data, Payload& notice,
                            Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::write, done);
        auto message = std::make_unique<Operation>(Kind::send);
        set_remote_memory(*operation, target);
        Error refusal = check_key(connection, target, Access::write, Internals::bytes(data).size());
        if (!refusal) refusal = check_message(connection, Internals::bytes(notice).size());
        if (!refusal) refusal = keep_payload(*message, notice);
        if (!refusal) refusal = keep_payload(*operation, data);
        start_or_refuse(connection, std::move(operation), refusal);
        // If posting the write has run out of memory and ended the connection, its callback says so.
        if (!refusal && connection.is_open()) connection.start(std::move(message));
    });
}

void start_read(Connection& connection, const RemoteKey& source, Callback<void(const Error&, Buffer)>& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        auto operation = std::make_unique<Operation>(Kind::read);
        operation->read_done = std::move(done);
        set_remote_memory(*operation, source);
        Error refusal = check_key(connection, source, Access::read, source.size());
        if (!refusal) refusal = allocate_result(*operation, source.size());
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_read(Connection& connection, const RemoteKey& source, MutableBytes target, Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::read, done);
        operation->bytes = target;
        set_remote_memory(*operation, source);
        Error refusal = check_key(connection, source, Access::read, target.size());
        if (!refusal && !operation->done) refusal = {std::errc::invalid_argument, "borrowed memory needs a callback"};
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_atomic(Connection& connection, const RemoteKey& target, const AtomicOperands& operands,
                  Callback<void(const Error&, std::uint64_t)>& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        auto operation = std::make_unique<Operation>(Kind::atomic);
        operation->atomic_done = std::move(done);
        set_remote_memory(*operation, target);
        Error refusal = check_atomic(connection, target);
        if (!refusal) refusal = store_operands(*operation, operands);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_flush(Connection& connection, Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::flush, done);
        const Error refusal = check_flush(connection);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_foreign(Connection& connection, Transport transport, BlockPtr request, Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::foreign, done);
        operation->bytes = request->bytes();
        operation->block = std::move(request);
        const Error refusal = check_foreign(connection, transport);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_send_in_parts(Connection& connection, Payload& data, std::size_t max_part, Completion& done) {
    const bool has_callback = static_cast<bool>(done);
    try {
        OperationPtr operation = make_operation(Kind::send, done);
        operation->max_part = std::min<std::uint64_t>(max_part, connection.description().max_message_size);
        const bool skips_limits = connection.is_open() && Internals::bytes(data).empty();
        Error refusal = skips_limits ? Error() : check_message(connection, 1);
        if (!refusal) refusal = keep_payload(*operation, data);
        // Without a callback, the refusal itself ends the connection.
        if (refusal && has_callback && connection.is_open()) {
            connection.fail_operation_without_callback(connection.about_peer(refusal));
        }
        start_or_refuse(connection, std::move(operation), refusal);
    } catch (const std::bad_alloc&) {
        connection.fail_operation_without_callback(connection.about_peer(no_memory()));
        if (has_callback) throw;
    }
}

void finish_unsent(Connection& connection, Completion& done, const Error& error) {
    if (!done) {
        if (error) connection.fail_operation_without_callback(error);
        return;
    }
    if (connection.loop().is_stopped()) return;
    OperationPtr operation = make_operation(Kind::send, done);
    operation->error = error;
    connection.call_back_unstarted(std::move(operation));
}

} // namespace uvrdma::detail
