#include "endpoint/start_operation.hpp"

#include "endpoint/operation_checks.hpp"
#include "endpoint/operation_data.hpp"

namespace uvrdma::detail {
namespace {

using Kind = Operation::Kind;

// A gather of up to this size is joined on the stack, and may then go as a small message.
constexpr std::size_t max_joined_size = 2 * kibibyte;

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

Error check_loan(const Operation& operation) {
    return operation.done ? Error() : Error(std::errc::invalid_argument, "borrowed memory needs a callback");
}

void refuse(Connection& connection, OperationPtr operation, const Error& error) {
    operation->error = in_context(describe(operation->kind) + connection.description().link.peer.to_string(), error);
    connection.user_calls().refuse(std::move(operation));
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
    connection.check_process();
    try {
        start();
    } catch (const std::bad_alloc&) {
        if (has_callback) throw;
        connection.user_calls().fail_without_callback(connection.about(no_memory()));
    }
}

// Not inlined, so that `start_send` stays small.
[[gnu::noinline]] void send_as_operation(Connection& connection, Payload& message, Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::send, done); // first, since a message cannot be taken back
        const Bytes bytes = Internals::bytes(message);
        if (operation->done && connection.user_calls().limits().has_room() && connection.try_send_small(bytes)) {
            connection.call_back_when_sent(std::move(operation), bytes.size(), Internals::is_borrowed(message));
            return;
        }
        Error refusal = check_message(connection, bytes.size());
        if (!refusal) refusal = keep_payload(*operation, message);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

} // namespace

[[gnu::flatten]] void start_send(Connection& connection, Payload& message, Completion& done) {
    connection.check_process();
    if (done || !connection.try_send_small(Internals::bytes(message))) send_as_operation(connection, message, done);
}

void start_send(Connection& connection, std::span<Payload> parts, Completion& done) {
    const std::size_t size = total_size(parts);
    if (size <= max_joined_size) {
        std::array<std::byte, max_joined_size> room;
        Payload joined = join(parts, room.data());
        start_send(connection, joined, done);
        return;
    }
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::send, done);
        // A message of the plain protocol is a single request to the link.
        const bool must_join = connection.protocol() == Protocol::plain && parts.size() > 1;
        Error refusal = check_message(connection, size);
        if (!refusal) refusal = must_join ? keep_joined(*operation, parts) : keep_parts(*operation, parts);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_layers_message(Connection& connection, std::span<Payload> parts, Callback<void(MutableBytes)>& revise) {
    const std::size_t size = total_size(parts);
    guard_start(connection, false, [&] {
        std::array<std::byte, max_joined_size> room;
        if (size <= room.size() && connection.try_send_small(join(parts, room.data()))) return;
        if (!connection.is_open()) return;
        auto operation = std::make_unique<Operation>(Kind::send);
        operation->is_from_layer = true;
        operation->revise = std::move(revise);
        Error refusal = check_message_size(connection, size);
        if (!refusal) refusal = keep_parts(*operation, parts);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_write(Connection& connection, const RemoteKey& target, std::span<Payload> parts, Payload* notice,
                 Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::write, done);
        OperationPtr message = notice ? std::make_unique<Operation>(Kind::send) : nullptr;
        set_remote_memory(*operation, target);
        Error refusal = check_key(connection, target, Access::write, total_size(parts));
        if (!refusal && notice) refusal = check_message(connection, Internals::bytes(*notice).size());
        if (!refusal && notice) refusal = keep_payload(*message, *notice);
        if (!refusal) refusal = keep_parts(*operation, parts);
        start_or_refuse(connection, std::move(operation), refusal);
        // If posting the write has run out of memory and ended the connection, its callback says so.
        if (!refusal && notice && connection.is_open()) connection.start(std::move(message));
    });
}

void start_batch(Connection& connection, Access direction, const RemoteKey& key, Bytes local,
                 std::span<const Segment> segments, Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(direction == Access::write ? Kind::write : Kind::read, done);
        set_remote_memory(*operation, key);
        Error refusal = check_key(connection, key, direction, 0);
        if (!refusal) refusal = check_loan(*operation);
        if (!refusal) refusal = keep_segments(*operation, local, key.size(), segments);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_read(Connection& connection, const RemoteKey& source, Callback<void(const Error&, Buffer)>& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        auto operation = std::make_unique<Operation>(Kind::read);
        operation->read_done = std::move(done);
        set_remote_memory(*operation, source);
        Error refusal = check_key(connection, source, Access::read, source.size());
        if (!refusal) refusal = allocate_block(*operation, source.size());
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_read(Connection& connection, const RemoteKey& source, MutableBytes target, Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::read, done);
        operation->bytes = target;
        set_remote_memory(*operation, source);
        Error refusal = check_key(connection, source, Access::read, target.size());
        if (!refusal) refusal = check_loan(*operation);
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

void start_with_immediate(Connection& connection, const RemoteKey* target, Payload& data, std::uint32_t immediate,
                          Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(target ? Kind::write : Kind::send, done);
        operation->immediate = immediate;
        if (target) set_remote_memory(*operation, *target);
        const std::size_t size = Internals::bytes(data).size();
        Error refusal = check_immediate(connection, size);
        if (!refusal && target) refusal = check_key(connection, *target, Access::write, size);
        if (!refusal) refusal = keep_payload(*operation, data);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_foreign(Connection& connection, Transport transport, BlockPtr request, Completion& done) {
    guard_start(connection, static_cast<bool>(done), [&] {
        OperationPtr operation = make_operation(Kind::foreign, done);
        operation->bytes = request->bytes();
        operation->block = std::move(request);
        const Error refusal = check_foreign(connection, transport, operation->bytes);
        start_or_refuse(connection, std::move(operation), refusal);
    });
}

void start_send_in_parts(Connection& connection, Payload& data, std::size_t max_part, Completion& done) {
    connection.check_process();
    const bool has_callback = static_cast<bool>(done);
    try {
        OperationPtr operation = make_operation(Kind::send, done);
        operation->max_part = std::min<std::uint64_t>(max_part, connection.description().max_message_size);
        const bool needs_no_room = connection.is_open() && Internals::bytes(data).empty();
        Error refusal = needs_no_room ? connection.user_calls().limits().check_order() : check_message(connection, 1);
        if (!refusal) refusal = keep_payload(*operation, data);
        // Without a callback, the refusal itself ends the connection.
        if (refusal && has_callback && connection.is_open()) {
            connection.user_calls().fail_without_callback(connection.about(refusal));
        }
        start_or_refuse(connection, std::move(operation), refusal);
    } catch (const std::bad_alloc&) {
        connection.user_calls().fail_without_callback(connection.about(no_memory()));
        if (has_callback) throw;
    }
}

void finish_unsent(Connection& connection, Completion& done, const Error& error) {
    if (done) {
        connection.user_calls().run_soon(std::make_unique<CompletionNotice>(std::move(done)), error);
    } else if (error) {
        connection.user_calls().fail_without_callback(error);
    }
}

} // namespace uvrdma::detail
