#pragma once

#include <uvrdma/endpoint.hpp>
#include <uvrdma/group.hpp>
#include <uvrdma/listener.hpp>
#include <uvrdma/options.hpp>
#include <uvrdma/region.hpp>

#include <uv.h>

#include <memory>
#include <string_view>
#include <vector>

namespace uvrdma {

namespace detail {
class Dialer;
class SessionCore;
} // namespace detail

/// A handle to a `connect` in progress, or to a `keep_connected`. Dropping it cancels nothing.
class UVRDMA_API Attempt {
public:
    /// A handle to nothing.
    Attempt() noexcept = default;

    /// Makes the callback of `connect` run with `std::errc::operation_canceled`, unless it has run already.
    /// After it, `keep_connected` hands over no more endpoints, and the last one goes on.
    void cancel() const;

private:
    friend struct detail::Internals;
    std::weak_ptr<detail::Dialer> dialer_;
};

/// What a session holds now, and what it has done so far.
struct SessionCounters {
    std::uint64_t connections_open = 0;     ///< The number of `Session::endpoints`.
    std::uint64_t connections_accepted = 0; ///< Clients whose endpoints this session was given.
    std::uint64_t connections_refused = 0;  ///< Clients that were turned away: by you, for the secret or by a limit.
    std::uint64_t connections_failed = 0;   ///< Handshakes of either side, and connections, that ended in an error.
    std::uint64_t receive_budget_used = 0;  ///< The bytes of `SessionOptions::receive_budget` that are taken now.
    std::uint64_t registered_bytes = 0;     ///< The memory that is registered with RDMA devices now, regions included.
    std::uint64_t registrations = 0;        ///< The number of ranges that this memory is registered in.
    std::uint64_t fallbacks = 0;            ///< Connects that were free to use verbs, and succeeded on software.
    std::uint64_t messages_sent = 0;        ///< The sum of `Counters::messages_sent` of all endpoints, open or ended.
    std::uint64_t messages_received = 0;    ///< The same for `Counters::messages_received`.
    std::uint64_t bytes_sent = 0;           ///< The same for `Counters::bytes_sent`.
    std::uint64_t bytes_received = 0;       ///< The same for `Counters::bytes_received`.
    std::uint64_t bytes_written = 0;        ///< The same for `Counters::bytes_written`.
    std::uint64_t bytes_read = 0;           ///< The same for `Counters::bytes_read`.
};

/// The library's state on one libuv loop. It owns the listeners, endpoints and groups, and runs their callbacks.
/// All calls belong to the loop's thread. For more cores, give each thread a loop and a session of its own.
///
/// An address is `host:port`, `[IPv6]:port` or, for `listen`, `:port` for all interfaces.
class UVRDMA_API Session {
public:
    /// The loop must outlive the session, unless `close` has finished. Throws `Error` for a bad option.
    explicit Session(uv_loop_t* loop, const SessionOptions& options = {});
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    /// Aborts everything, stops all access to your memory, and destroys pending callbacks uncalled.
    /// Unless `close` has finished, let `uv_run` return once more before `uv_loop_close`. If the loop has not run
    /// since a fork, the other process keeps the sockets.
    ~Session();

    /// Listens, and gives each client's endpoint to `on_endpoint`. Port 0 picks a free port.
    /// Throws `Error` if it cannot listen. A host name is looked up before this returns.
    Listener listen(std::string_view address, Callback<void(Endpoint)> on_endpoint, const Options& options = {});

    /// Takes an equal share of the clients of another session's listener, which may live on another thread.
    /// The new listener has the options of the original, and closes when the original does. Unless it is given an
    /// `on_request` of its own, the original's decides for it. When it closes, the clients that it has not answered
    /// go to the others. Throws `Error` unless both sessions have the same `SessionOptions::secret`, or none.
    Listener share(const Listener& listener, Callback<void(Endpoint)> on_endpoint, const ShareOptions& options = {});

    /// Connects, and gives `done` the endpoint. After an error, the endpoint is closed. If the listener rejected
    /// the client, the endpoint's `private_data` is that of the rejection.
    ///
    /// For private data that holds keys, give `make_private_data`. A key depends on the device, which is known only
    /// once the address is resolved. So that callback runs from the loop, before the request on each transport and
    /// address that is tried, and its result takes the place of `Options::private_data`. An `Error` that it throws goes
    /// to `done`.
    Attempt connect(std::string_view address, Callback<void(const Error&, Endpoint)> done, const Options& options = {},
                    Callback<std::string(const KeySource&)> make_private_data = {});

    /// Connects, gives the endpoint to `on_endpoint`, and does so again each time that the connection has ended, until
    /// it is cancelled. Nothing is replayed, and keys from an earlier endpoint must be fetched anew.
    /// Before each new try it waits for a random time, whose limit grows from 0.2 s to 2 s. Failures go to `on_log`.
    /// Like a listener, it keeps the loop running. Throws `Error` for a bad address or option.
    Attempt keep_connected(std::string_view address, Callback<void(Endpoint)> on_endpoint, const Options& options = {});

    /// Joins the multicast group at `address`, such as "239.1.2.3:7471" or "[ff15::1]:7471".
    /// Throws `Error` if it cannot.
    Group join(std::string_view address, const GroupOptions& options = {});

    /// Lets peers that are given a key reach `memory`, a contiguous range that must outlive the region.
    /// Throws `Error` if the memory is empty, or if it is constant and `access` allows writing.
    template <detail::FlatRange Range>
    requires std::ranges::borrowed_range<Range>
    [[nodiscard]] Region expose(Range&& memory, Access access) {
        const auto bytes = detail::bytes_of(memory);
        return expose(bytes, std::is_const_v<typename decltype(bytes)::element_type>, access);
    }
    /// Exposes the `size` bytes at `data`, which points to bytes, characters or `void`.
    [[nodiscard]] Region expose(detail::ByteOrVoid auto* data, detail::ByteCount auto size, Access access) {
        return expose(detail::bytes_at(data, size), access);
    }

    /// A zeroed buffer that stays registered with the RDMA device once it is used, which spares large messages, reads
    /// and writes a copy. The registration ends with the buffer, so keep it and lend it with `borrow`.
    /// Throws `Error` if there is not enough memory.
    [[nodiscard]] Buffer allocate(std::size_t size);

    /// The endpoints that you have been given and whose end has not come, oldest first. That includes those that are
    /// closing, and those whose peer has left unread messages behind.
    std::vector<Endpoint> endpoints() const;
    /// What this session holds now, and has done so far.
    SessionCounters counters() const;

    /// Gives `write_line` what no other callback hears of, such as a failed handshake or an `Error` that a
    /// callback throws. Until you call this, the lines that tell of lost work or of such an `Error` go to standard
    /// error, unless the variable `UVRDMA_LOG` is `off`.
    void on_log(Callback<void(std::string_view)> write_line);
    /// Lets a layer tell of lost work in the same way.
    void log(std::string_view line);

    /// Closes all listeners, endpoints and groups gracefully, cancels each `Attempt`, and runs every
    /// pending callback. When `closed` runs, the session has no libuv handle left on the loop. From then on it never
    /// touches the loop, and a call that is given a callback runs that at once.
    void close(Callback<void()> closed = {});

    /// @cond
    template <class...>
    Region expose(...)
        UVRDMA_REFUSE("use expose(memory, uvrdma::Access::read), or Access::write or Access::read_write. The memory is "
                      "a contiguous range of plain values that outlives the region, so no temporary: a variable, "
                      "std::span(pointer, count), or std::span(&object, 1) for one struct or number");
    template <detail::ByteCount Size>
    Region expose(std::span<const std::byte>, Size, Access)
        UVRDMA_REFUSE("to expose a part, use expose(std::span(memory).first(size), access)");
    /// @endcond

private:
    friend struct detail::Internals;
    friend struct detail::CoroutineAccess;
    explicit Session(std::shared_ptr<detail::SessionCore> core) noexcept;

    /// A way to `on_log` that may outlive the session.
    Completion log_writer() const;
    Region expose(std::span<const std::byte> memory, bool constant, Access access);

    std::shared_ptr<detail::SessionCore> core_;
};

} // namespace uvrdma
