#pragma once

#include "endpoint/connection.hpp"

namespace uvrdma::detail {

// One function for each of the Endpoint's operations. It checks the call, and starts the operation or refuses it.
// One that has a callback, and no memory to keep it in, throws `std::bad_alloc` and has started nothing.

void start_send(Connection& connection, Payload& message, Completion& done);
void start_send(Connection& connection, std::span<Payload> parts, Completion& done);
/// A call, an answer or a cancel. Its layer bounds and orders those, so none is refused for room.
/// If the message has to wait, it gets `revise` as its `Operation::revise`.
void start_layers_message(Connection& connection, std::span<Payload> parts, Callback<void(MutableBytes)>& revise);
/// Unless `notice` is null, it follows as a message.
void start_write(Connection& connection, const RemoteKey& target, std::span<Payload> parts, Payload* notice,
                 Completion& done);
/// `direction` is what is done to the peer's memory.
void start_batch(Connection& connection, Access direction, const RemoteKey& key, Bytes local,
                 std::span<const Segment> segments, Completion& done);
void start_read(Connection& connection, const RemoteKey& source, Callback<void(const Error&, Buffer)>& done);
void start_read(Connection& connection, const RemoteKey& source, MutableBytes target, Completion& done);
void start_atomic(Connection& connection, const RemoteKey& target, const AtomicOperands& operands,
                  Callback<void(const Error&, std::uint64_t)>& done);
void start_flush(Connection& connection, Completion& done);
/// Writes to `target` or, if that is null, sends.
void start_with_immediate(Connection& connection, const RemoteKey* target, Payload& data, std::uint32_t immediate,
                          Completion& done);
/// `request` is in the own terms of `transport`.
void start_foreign(Connection& connection, Transport transport, BlockPtr request, Completion& done);

/// Sends bytes in as many messages of at most `max_part` bytes as it takes. A refusal would leave a gap, and so ends
/// the connection. An empty message is admitted even when the queue is full.
void start_send_in_parts(Connection& connection, Payload& data, std::size_t max_part, Completion& done);
/// Sends nothing, and calls `done` in its turn with `error`, which may be none.
void finish_unsent(Connection& connection, Completion& done, const Error& error);

} // namespace uvrdma::detail
