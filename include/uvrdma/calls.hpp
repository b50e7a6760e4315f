#pragma once

// Requests and their replies, with deadlines, on an endpoint. <uvrdma/coro_calls.hpp> has them for coroutines.

#include <uvrdma/endpoint.hpp>

#include <chrono>
#include <optional>
#include <string_view>

namespace uvrdma {

namespace detail {
class CallsState;
class ServedCall;
} // namespace detail

/// Settings of one call. Name the ones you want, in this order: `{.timeout = 50ms}`.
struct CallOptions {
    /// The time after which the call fails with `std::errc::timed_out`. Without it, the call waits for its answer.
    std::optional<std::chrono::milliseconds> timeout{};
    /// Runs after the call's callback, once the peer is done with the call or the connection has ended. A timeout or
    /// a cancel does not revoke a key in the request, so reuse that memory only then.
    Callback<void()> on_settled{};
};

/// Settings of `Calls`. Give both sides the same: where they differ, a call that passes the peer's limit fails.
struct CallLimits {
    /// The largest request or reply. For more, send a key.
    std::size_t max_size = std::size_t{1} << 20;
    /// How many calls may be with the peer at once, and how many it may have with this side, from 1 to 4,096.
    /// A call of the peer's counts until it is answered, and with an answer of 1 KiB or more until that goes out.
    std::size_t max_open_calls = 128;
    /// Further calls wait on this side. New ones fail while this many bytes wait, with a fixed cost for each call.
    std::size_t max_waiting_bytes = std::size_t{64} << 20;
};

/// A handle to a call that the peer has made. You may keep it and answer later, and only the first answer counts.
/// If its last copy is destroyed unanswered, the call fails with `std::errc::io_error`.
/// Use and destroy it on the loop's thread.
class UVRDMA_API Call {
public:
    /// The number that the caller chose.
    std::uint32_t method() const;
    /// The caller's bytes. You may move them out.
    Buffer& request() const;
    /// What is left of the caller's timeout, if it has one. It runs from the call's arrival, also while the call waits
    /// for its handler. The time on the way here is not counted.
    std::optional<std::chrono::milliseconds> time_left() const;

    /// Answers with `reply`, which is copied unless it is moved, and cannot be borrowed. One over the limit fails the
    /// call with `std::errc::message_size`, and one behind a refused operation with `std::errc::no_buffer_space`.
    void reply(Payload reply = {}) const;
    /// Makes the call fail with `cause`, which may be any `errno` value. The caller's message has the first 1,024 bytes
    /// of `why`.
    void fail(std::errc cause, std::string_view why) const;

    /// Whether the caller has given up, or the connection has ended. Answer or drop the call all the same: until you
    /// do, it counts as open.
    bool is_cancelled() const;
    /// Calls `cancelled` with the cause once that is so. An answer that comes first drops the callback uncalled.
    void on_cancel(Completion cancelled) const;

    /// @cond
    template <class Byte>
    void reply(Borrowed<Byte>) const
        UVRDMA_REFUSE("nothing would tell when the loan ends: pass the reply without borrow, or std::move it");
    template <class...> void reply(...) const UVRDMA_REFUSE("use reply(data). " UVRDMA_ABOUT_DATA);
    /// @endcond

private:
    friend class detail::ServedCall;
    explicit Call(std::shared_ptr<detail::ServedCall> call) noexcept : call_(std::move(call)) {}

    std::shared_ptr<detail::ServedCall> call_;
};

/// A handle to a call that this side has made. Dropping it cancels nothing.
class UVRDMA_API Ticket {
public:
    /// A handle to nothing.
    Ticket() noexcept = default;

    /// Makes the call's callback run with `std::errc::operation_canceled`, unless the call has ended already.
    /// The other calls go on.
    void cancel() const noexcept;

private:
    friend class Calls;
    Ticket(std::weak_ptr<detail::CallsState> state, std::uint64_t serial) noexcept
        : state_(std::move(state)), serial_(serial) {}

    std::weak_ptr<detail::CallsState> state_;
    std::uint64_t serial_ = 0;
};

/// Calls on an endpoint. Both sides must make one, and either may call. Replies come in any order, and nothing is ever
/// sent a second time. It is a handle, under the same rules as `Endpoint`.
class UVRDMA_API Calls {
public:
    /// A handle to nothing. It can be assigned to, closed and aborted; other calls throw `Error`.
    Calls() noexcept = default;
    /// Takes over the endpoint's messages. Throws `Error` for the plain protocol, or a bad limit.
    explicit Calls(const Endpoint& endpoint, const CallLimits& limits = {});

    /// Gives `handler` each of the peer's calls. Until it is set they fail with `std::errc::not_supported`, so set it
    /// before you return to the loop.
    void serve(Callback<void(Call)> handler) const;

    /// Sends `request`, which is copied unless it is moved, and gives `done` the reply or the failure.
    /// After a timeout or a cancel, `done` runs on time even if the peer is frozen, and a late reply is dropped. The
    /// peer may still carry the call out, so the request cannot be borrowed. Throws `Error` if `done` is empty.
    Ticket call(std::uint32_t method, Payload request, Callback<void(const Error&, Buffer)> done,
                CallOptions options = {}) const;

    /// Closes the endpoint, which sends every answer that has been given. All other calls of both sides fail with
    /// `Errc::closed`.
    void close() const;
    /// Ends the connection now.
    void abort() const;
    /// Sets the endpoint's `on_close`, which follows the callbacks of all calls.
    void on_close(Completion closed) const;

    /// The endpoint, for its addresses and its reads and writes of remote memory. Leave its messages alone.
    Endpoint endpoint() const;

    /// @cond
    template <class Byte, class Done>
    Ticket call(std::uint32_t, Borrowed<Byte>, Done, CallOptions = {}) const UVRDMA_REFUSE(UVRDMA_ABOUT_REQUESTS);
    template <class...>
    Ticket call(...) const
        UVRDMA_REFUSE("use call(number, data, [](const uvrdma::Error&, uvrdma::Buffer) { ... }), to which you may add "
                      "{.timeout = 1s}. " UVRDMA_ABOUT_DATA);
    /// @endcond

private:
    std::shared_ptr<detail::CallsState> state_;
};

} // namespace uvrdma
