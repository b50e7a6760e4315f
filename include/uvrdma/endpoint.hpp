#pragma once

#include <uvrdma/buffer.hpp>
#include <uvrdma/callback.hpp>
#include <uvrdma/error.hpp>
#include <uvrdma/gather.hpp>
#include <uvrdma/options.hpp>
#include <uvrdma/payload.hpp>
#include <uvrdma/remote_key.hpp>

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace uvrdma {

namespace detail {
class Connection;
} // namespace detail

/// A callback that is told how something ended. It runs exactly once, from the loop, unless the session is destroyed
/// first.
using Completion = Callback<void(const Error&)>;

/// One piece of a `write_many` or a `read_many`.
struct Segment {
    std::uint64_t local = 0;  ///< Its offset in this side's memory.
    std::uint64_t remote = 0; ///< Its offset in the peer's memory.
    std::uint64_t size = 0;   ///< The number of bytes.
};

/// What an endpoint has done so far.
struct Counters {
    std::uint64_t messages_sent = 0;     ///< Messages handed to the transport.
    std::uint64_t messages_received = 0; ///< Messages delivered by `recv` or `recv_into`.
    std::uint64_t bytes_sent = 0;        ///< The bytes of `messages_sent`.
    std::uint64_t bytes_received = 0;    ///< The bytes of `messages_received`.
    std::uint64_t bytes_written = 0;     ///< The bytes of finished writes.
    std::uint64_t bytes_read = 0;        ///< The bytes of finished reads.
    std::uint64_t credit_stalls = 0;     ///< How often sending had to wait until the peer had room.
    std::uint64_t registered_bytes = 0;  ///< The locked memory that it holds now, without regions or `allocate`.
};

/// A handle to one connection. Copies name the same connection, and may be made and destroyed on any thread;
/// every other call belongs to the loop's thread. The session keeps the connection until it closes, so dropping the
/// handles closes nothing, and a callback may capture its own endpoint.
///
/// An operation on borrowed memory needs a callback, which tells when the loan ends.
/// An operation that fails and has no callback ends the connection with that error. If the endpoint is closed already,
/// the error goes to `Session::on_log`. In a forked child, an operation throws `Error`, and sends nothing.
class UVRDMA_API Endpoint {
public:
    /// A handle to nothing. It can be assigned to, closed and asked `is_open`. Most other calls throw `Error`.
    Endpoint() noexcept = default;

    /// Sends one message. `done` means that the payload's memory is free, not that the message has arrived.
    void send(Payload message, Completion done = {}) const;
    /// Sends a copy of the `size` bytes at `data`.
    template <class...> void send(detail::BytePointer data, detail::ByteSize<> size, Completion done = {}) const {
        send(Payload(data.value, size.value), std::move(done));
    }
    /// Sends the parts of a `gather` as one message.
    template <class Parts, bool Lends> void send(Gather<Parts, Lends> message, Completion done = {}) const {
        send_parts(message.parts, done);
    }

    /// Delivers every message to `on_message`, whole and in order. Until this is called, messages wait.
    void recv(Callback<void(Buffer)> on_message) const;
    /// Takes the place of `recv`, and delivers each message into memory of your own.
    ///
    /// When a message is next, `place` is given its size and lends the memory for it. If it returns nothing, the
    /// endpoint pauses, and asks again after `resume`. Too little memory ends the connection with
    /// `std::errc::message_size`.
    ///
    /// Each loan ends with one call of `on_message`, unless the session is destroyed first. That call has the message,
    /// which begins where the loan does; or it has an error, and all of the lent memory with unspecified contents.
    ///
    /// On the software transport, a large message goes there with no further copy, unless checksums are on.
    void recv_into(Callback<std::optional<std::span<std::byte>>(std::size_t size)> place,
                   Callback<void(const Error&, std::span<std::byte> message)> on_message) const;
    /// Stops delivery until `resume`. Messages wait, and on the framed protocol the sender is held back.
    void pause() const;
    /// Undoes `pause`.
    void resume() const;

    /// Writes `data` to the start of the peer's memory `target`. A later message, read or atomic sees it.
    /// `done` means that the payload's memory is free.
    void write(const RemoteKey& target, Payload data, Completion done = {}) const;
    /// Writes a copy of the `size` bytes at `data`.
    template <class...>
    void write(const RemoteKey& target, detail::BytePointer data, detail::ByteSize<> size, Completion done = {}) const {
        write(target, Payload(data.value, size.value), std::move(done));
    }
    /// Writes the parts of a `gather`, one behind the other.
    template <class Parts, bool Lends>
    void write(const RemoteKey& target, Gather<Parts, Lends> data, Completion done = {}) const {
        write_parts(target, data.parts, nullptr, done);
    }

    /// Writes, then sends a copy of `notice` as a message: when the peer receives it, the data is in place.
    /// If either is refused, neither happens. `done` means that the memory of `data` is free.
    void write_and_notify(const RemoteKey& target, Payload data, Payload notice, Completion done = {}) const;
    /// The same for the parts of a `gather`.
    template <class Parts, bool Lends>
    void write_and_notify(const RemoteKey& target, Gather<Parts, Lends> data, Payload notice,
                          Completion done = {}) const {
        write_parts(target, data.parts, &notice, done);
    }

    /// Writes each of the `segments` from `source` to `target`, as one operation. The list is copied, and may be of
    /// any length. A segment that is out of bounds fails the batch before anything moves, with
    /// `std::errc::result_out_of_range` and its index in the message. A later message, read or atomic sees all of the
    /// writes. `done` means that `source` is free. Where targets overlap, and after a failure, the contents are
    /// unspecified.
    template <class Byte>
    void write_many(const RemoteKey& target, Borrowed<Byte> source, std::span<const Segment> segments,
                    Completion done) const {
        write_segments(target, source.bytes, segments, done);
    }

    /// Reads all of the peer's memory `source` into a new buffer. No read sees this endpoint's later writes or atomics.
    void read(const RemoteKey& source, Callback<void(const Error&, Buffer)> done) const;
    /// Fills `target` from the start of the peer's memory `source`.
    void read(const RemoteKey& source, Borrowed<std::byte> target, Completion done) const;
    /// Reads each of the `segments` from `source` to `target`, as one operation. The rules of `write_many` apply.
    void read_many(const RemoteKey& source, Borrowed<std::byte> target, std::span<const Segment> segments,
                   Completion done) const;

    /// Atomically adds `amount` to the `std::uint64_t` at the start of `target`, and gives `done` its old value.
    /// The key must allow `Access::read_write`, and its address must be a multiple of 8.
    /// Fails with `std::errc::not_supported` if the device of either side has no atomics.
    void fetch_add(const RemoteKey& target, std::uint64_t amount,
                   Callback<void(const Error&, std::uint64_t)> done) const;
    /// Atomically replaces the `std::uint64_t` at the start of `target` by `desired`, if it equals `expected`.
    /// `done` gets its old value in either case. The rules of `fetch_add` apply.
    void compare_swap(const RemoteKey& target, std::uint64_t expected, std::uint64_t desired,
                      Callback<void(const Error&, std::uint64_t)> done) const;

    /// Calls `done` once the peer's library has every earlier message and write.
    /// On the plain protocol it fails with `std::errc::not_supported`.
    void flush(Completion done) const;
    /// Calls `done` once the queue is at most half full, so that more can be started. See `Options::max_queued_bytes`.
    /// If the endpoint is no longer open by then, `done` gets its error, or `Errc::closed`.
    void drain(Completion done) const;

    /// Stops delivery, sends all that is queued, then ends the connection. Later operations fail with
    /// `Errc::closed`. If the close takes longer than `Options::close_timeout`, the connection is aborted.
    void close() const;
    /// Ends the connection now. Pending operations and `on_close` get `std::errc::connection_aborted`.
    void abort() const;
    /// The same, but the messages that have arrived whole are still delivered, as after a failure. The memory of sends,
    /// writes and reads is free at once.
    void abort_operations() const;
    /// Sets the endpoint's last callback. Its error is empty after a graceful close by either side. It follows every
    /// message that has arrived whole, also after a failure, unless you close or abort.
    /// The callback runs even if you set it after the connection has ended.
    void on_close(Completion closed) const;
    /// For a binding whose `on_close` has nobody to pass a failure on to. It logs the failure as if there were no
    /// `on_close`.
    void log_unheard_end() const;

    /// Lets `uv_run` return although this endpoint is open, as `uv_unref` does for a socket. It works on while anything
    /// else keeps the loop running. Its unfinished operations and calls still keep it running, as does a close that is
    /// under way. So do its last messages and writes while they are on their way, for up to 1 s.
    void unref() const;
    /// Undoes `unref`. The calls are not counted.
    void ref() const;

    /// Whether operations are still accepted.
    bool is_open() const noexcept;
    /// Whether messages or writes have gone out that no `flush` and no graceful close has confirmed, or were dropped
    /// with no callback to tell.
    bool has_unconfirmed_work() const;
    /// Whether messages have arrived, or begun to, that have not been delivered.
    bool has_unread_messages() const;
    /// The bytes of unfinished operations, plus a fixed cost for each and for each entry of its list.
    /// Only a part of them counts against `Options::max_queued_bytes`. While this is below that limit, there is room.
    std::size_t queued_bytes() const;
    /// That limit, from this side's options.
    std::size_t max_queued_bytes() const;
    /// The size of the largest message that can be sent.
    std::uint64_t max_message_size() const;
    /// What this endpoint has done so far.
    Counters counters() const;

    /// What is spoken on this connection.
    Protocol protocol() const;
    /// What carries this connection: `Transport::verbs` or `Transport::software`.
    Transport transport() const;
    /// Whether the peer is on this host, and the software transport reaches it through shared memory in place of TCP.
    bool shares_memory() const;
    /// Whether TLS encrypts all that this connection carries, as it does on TCP with `SessionOptions::secret`. It is
    /// false in shared memory, which no network sees, and wherever either side is on an RDMA device.
    bool is_encrypted() const;
    /// The name of the RDMA device. It is empty on the software transport.
    std::string device() const;
    /// Why `connect` did not use verbs. It is empty if `connect` used verbs, or was not free to choose.
    /// If a connection within one host could not move to shared memory, it also says why.
    std::string fallback_reason() const;
    /// This side's address, as `host:port`.
    std::string local_address() const;
    /// The peer's address, as `host:port`. No two open endpoints of one listener have the same: where they would, as on
    /// two transports, the later one gets another port number.
    std::string peer_address() const;
    /// The private data that the peer sent when it connected, accepted or rejected.
    /// With the plain protocol, InfiniBand and RoCE pad it with zeros.
    std::string private_data() const;

    /// Whether both name the same connection.
    bool operator==(const Endpoint&) const noexcept = default;
    /// An arbitrary order that lasts as long as the handles do. With `std::hash`, it lets an endpoint key a map.
    std::strong_ordering operator<=>(const Endpoint&) const noexcept = default;

    /// @cond
    // Mistaken calls, and the compiler's advice for them.
    template <class Byte> void send(Borrowed<Byte>) const UVRDMA_REFUSE(UVRDMA_ABOUT_LOANS);
    template <class Parts> void send(Gather<Parts, true>) const UVRDMA_REFUSE(UVRDMA_ABOUT_LOANS);
    template <class Byte> void write(const RemoteKey&, Borrowed<Byte>) const UVRDMA_REFUSE(UVRDMA_ABOUT_LOANS);
    template <class Parts> void write(const RemoteKey&, Gather<Parts, true>) const UVRDMA_REFUSE(UVRDMA_ABOUT_LOANS);
    template <class Byte>
    void write_and_notify(const RemoteKey&, Borrowed<Byte>, Payload) const UVRDMA_REFUSE(UVRDMA_ABOUT_LOANS);
    template <class Parts>
    void write_and_notify(const RemoteKey&, Gather<Parts, true>, Payload) const UVRDMA_REFUSE(UVRDMA_ABOUT_LOANS);
    template <class Byte> void read(const RemoteKey&, Borrowed<Byte>) const UVRDMA_REFUSE(UVRDMA_ABOUT_LOANS);
    template <class...>
    void send(...) const UVRDMA_REFUSE("use send(data), send(data, [](const uvrdma::Error&) { ... }) or "
                                       "send(gather(list_of_data)). " UVRDMA_ABOUT_DATA);
    template <class...>
    void write(...) const UVRDMA_REFUSE("the key comes first: write(key, data), or write(key.slice(offset, size), "
                                        "data, [](const uvrdma::Error&) { ... }). " UVRDMA_ABOUT_DATA);
    template <class...>
    void write_and_notify(...) const UVRDMA_REFUSE(
        "use write_and_notify(key, data, notice), or add [](const uvrdma::Error&) { ... }. " UVRDMA_ABOUT_DATA);
    template <class...>
    void read(...) const
        UVRDMA_REFUSE("read needs a callback: read(key, [](const uvrdma::Error&, uvrdma::Buffer) { ... }), or "
                      "read(key, borrow(memory), [](const uvrdma::Error&) { ... }). " UVRDMA_ABOUT_READS);
    template <class...>
    void write_many(...) const UVRDMA_REFUSE(
        "it needs a loan and a callback: write_many(key, borrow(memory), segments, [](const uvrdma::Error&) { ... })");
    template <class...>
    void read_many(...) const UVRDMA_REFUSE(
        "it needs a loan and a callback: read_many(key, borrow(memory), segments, [](const uvrdma::Error&) { ... })");
    /// @endcond

private:
    friend struct detail::Internals;
    friend struct detail::CoroutineAccess;
    friend struct std::hash<Endpoint>;
    void send_parts(std::span<Payload> parts, Completion& done) const;
    /// `notice` may be null.
    void write_parts(const RemoteKey& target, std::span<Payload> parts, Payload* notice, Completion& done) const;
    void write_segments(const RemoteKey& target, std::span<const std::byte> source, std::span<const Segment> segments,
                        Completion& done) const;
    /// An empty error stands for a lack of memory.
    void log(const Error& error) const noexcept;
    static void log_without_session(std::string_view line) noexcept;
    /// Says that nobody can take the messages of the present `recv` or `recv_into` once `reader` is gone.
    void receive_only_for(std::weak_ptr<const void> reader) const;
    /// Aborts, and says why: memory that an unfinished operation has borrowed is about to go.
    void take_back_loan() const noexcept;
    /// Aborts for an error that has ended a task, and that the caller logs.
    void abort_for(const Error& error) const noexcept;
    /// Its last awaitable handle is lost: sends what is queued, and then fails. Off the loop's thread it does nothing.
    void end_unreachable() const noexcept;
    /// Whether a listener of this side has accepted it. False for a handle to nothing.
    bool is_to_client() const noexcept;

    std::shared_ptr<detail::Connection> connection_;
};

} // namespace uvrdma

/// @cond
template <> struct std::hash<uvrdma::Endpoint> {
    std::size_t operator()(const uvrdma::Endpoint& endpoint) const noexcept {
        return std::hash<const void*>()(endpoint.connection_.get());
    }
};
/// @endcond
