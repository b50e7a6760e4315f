#pragma once

// The calls of <uvrdma/calls.hpp>, for coroutines.

#include <uvrdma/calls.hpp>
#include <uvrdma/coro.hpp>

namespace uvrdma::coro {

/// Calls that are awaited, and served by coroutines. An `Error` that ends one of these coroutines goes to `on_log`, and
/// the other calls go on.
class Calls : public uvrdma::Calls {
public:
    /// Takes over the endpoint's messages. Throws `Error` as `uvrdma::Calls` does.
    explicit Calls(const Endpoint& endpoint, const CallLimits& limits = {})
        : uvrdma::Calls(endpoint, limits), endpoint_(endpoint) {
        endpoint_.reader_->set_only_way(true); // this layer's handles include one of the endpoint's
    }

    /// Starts the coroutine `handler(call)` for each of the peer's calls. The handler, with its captures, lives for as
    /// long as any of them runs.
    void serve(Callback<Task<>(Call)> handler) const {
        if (!handler) {
            uvrdma::Calls::serve(nullptr);
            return;
        }
        uvrdma::Calls::serve([kept = std::make_shared<Handler>(std::move(handler)), peer = endpoint_](Call call) {
            run_handler(kept, std::move(call), peer).detach();
        });
    }

    /// See `uvrdma::Calls::call`. Gives the reply.
    template <std::same_as<CallOptions> Given>
    Pending<Buffer> call(std::uint32_t method, Payload request, Given&& options) const {
        return detail::PendingAccess::start_cancellable<Buffer>(endpoint_.awaited_use(), [&](auto done) {
            return uvrdma::Calls::call(method, std::move(request), std::move(done), std::forward<Given>(options));
        });
    }
    /// The same, with no options, or with options in braces: `{.timeout = 50ms}`.
    Pending<Buffer> call(std::uint32_t method, Payload request, detail::CallOptionsArgument&& options = {}) const {
        return call<CallOptions>(method, std::move(request), std::move(options));
    }

    /// Waits for the end of the connection, and throws unless it was graceful. Any number may wait. They share the
    /// endpoint's `on_close`, so set yours only with the function below.
    Pending<> closed() const {
        return detail::PendingAccess::start_waiting<void>(endpoint_.awaited_use(), [&](auto done) {
            watch_end([&](End& end) { end.waiters.add(std::move(done)); });
        });
    }
    /// See `uvrdma::Calls::on_close`. It follows the waiters of `closed`.
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the same, but it leaves those waiters in place
    void on_close(Completion closed) const {
        watch_end([&](End& end) { end.on_close = std::move(closed); });
    }

    /// The endpoint, for its addresses and its reads and writes of remote memory. Its `recv` and `closed` end at once.
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the same endpoint, with operations to await
    const Endpoint& endpoint() const { return endpoint_; }

    /// @cond
    template <class Byte, class Given = detail::CallOptionsArgument>
    Pending<Buffer> call(std::uint32_t, Borrowed<Byte>, Given&& = {}) const UVRDMA_REFUSE(UVRDMA_ABOUT_REQUESTS);
    template <class...>
    Pending<Buffer> call(...) const
        UVRDMA_REFUSE("use co_await call(method, data) or call(method, data, {.timeout = 1s}). " UVRDMA_ABOUT_DATA);
    /// @endcond

private:
    using Handler = Callback<Task<>(Call)>;

    struct End {
        detail::Waiters<Pending<>::Finisher> waiters;
        Completion on_close;
    };

    UVRDMA_INLINE_COROUTINE static Task<> run_handler(std::shared_ptr<Handler> handler, Call call,
                                                      uvrdma::Endpoint peer) {
        try {
            co_await (*handler)(std::move(call));
        } catch (const Error& error) {
            detail::CoroutineAccess::log(peer, error);
        }
    }

    /// `join` comes first, because a session that has closed runs the callback at once.
    template <class Join> void watch_end(const Join& join) const {
        if (const auto watched = end_->lock()) {
            join(*watched);
            return;
        }
        const auto end = std::make_shared<End>();
        join(*end);
        *end_ = end;
        uvrdma::Calls::on_close([end, shared = end_](const Error& error) {
            shared->reset();
            end->waiters.end(error);
            if (end->on_close) end->on_close(error);
        });
    }

    Endpoint endpoint_;
    /// The endpoint's `on_close` owns it, so that the waiters are freed with the session.
    std::shared_ptr<std::weak_ptr<End>> end_ = std::make_shared<std::weak_ptr<End>>();
};

} // namespace uvrdma::coro
