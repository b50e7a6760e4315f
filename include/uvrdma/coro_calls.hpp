#pragma once

// The calls of <uvrdma/calls.hpp>, for coroutines.

#include <uvrdma/calls.hpp>
#include <uvrdma/coro.hpp>

namespace uvrdma::coro {

/// Calls that are awaited, and served by coroutines. An `Error` that ends one of these coroutines goes to `on_log`, and
/// the other calls go on.
class Calls : public uvrdma::Calls {
public:
    /// Takes over the endpoint's messages and its `on_close`. Throws `Error` as `uvrdma::Calls` does.
    explicit Calls(const Endpoint& endpoint, const CallLimits& limits = {})
        : uvrdma::Calls(endpoint, limits), endpoint_(endpoint) {}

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
        return detail::PendingAccess::start_cancellable<Buffer>([&](auto done) {
            return uvrdma::Calls::call(method, std::move(request), log_escapes(std::move(done)),
                                       std::forward<Given>(options));
        });
    }
    /// The same, with no options, or with options in braces: `{.timeout = 50ms}`.
    Pending<Buffer> call(std::uint32_t method, Payload request, detail::CallOptionsArgument&& options = {}) const {
        return call<CallOptions>(method, std::move(request), std::move(options));
    }

    /// Waits for the end of the connection, and throws unless it was graceful. It takes the place of `on_close`, and so
    /// serves only one waiter.
    Pending<> closed() const {
        return Pending<>([&](auto done) { on_close(std::move(done)); });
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

    UVRDMA_INLINE_COROUTINE static Task<> run_handler(std::shared_ptr<Handler> handler, Call call,
                                                      uvrdma::Endpoint peer) {
        try {
            co_await (*handler)(std::move(call));
        } catch (const Error& error) {
            detail::CoroutineAccess::log(peer, error);
        }
    }

    /// Without this, one task that does not catch its timeout would abort the endpoint.
    Callback<void(const Error&, Buffer)> log_escapes(Pending<Buffer>::Finisher finish) const {
        return
            [finish = std::move(finish), peer = uvrdma::Endpoint(endpoint_)](const Error& error, Buffer reply) mutable {
                const bool is_unheard = error && !finish.is_wanted() && error != std::errc::operation_canceled;
                if (is_unheard) detail::CoroutineAccess::log(peer, error);
                try {
                    finish(error, std::move(reply));
                } catch (const Error& escaped) {
                    detail::CoroutineAccess::log(peer, escaped);
                }
            };
    }

    Endpoint endpoint_;
};

} // namespace uvrdma::coro
