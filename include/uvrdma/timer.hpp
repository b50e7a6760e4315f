#pragma once

#include <uvrdma/session.hpp>

#include <chrono>
#include <memory>

namespace uvrdma {

namespace detail {
class UserTimer;
} // namespace detail

/// A handle to a timer that `start_timer` has started. The session owns the timer, so dropping the handle stops
/// nothing.
class UVRDMA_API SessionTimer {
public:
    /// A handle to nothing.
    SessionTimer() noexcept = default;

    /// Makes the timer's callback run with `std::errc::operation_canceled`, unless it has run already.
    void cancel() const noexcept;
    /// Lets `uv_run` return although this timer runs, as `uv_unref` does.
    void unref() const noexcept;
    /// Undoes `unref`.
    void ref() const noexcept;

private:
    friend struct detail::Internals;
    std::weak_ptr<detail::UserTimer> timer_;
};

/// Calls `done` from the loop once `delay` has passed, and never earlier. A delay of zero or less ends before the loop
/// next sleeps. If the session closes first, `done` gets `std::errc::operation_canceled`.
/// Until then, the timer keeps `uv_run` from returning. Throws `Error` if `done` is empty.
UVRDMA_API SessionTimer start_timer(Session& session, std::chrono::milliseconds delay, Completion done);

/// The same on the session of `endpoint`, which may be closed. An `Error` that escapes `done` aborts that endpoint.
UVRDMA_API SessionTimer start_timer(const Endpoint& endpoint, std::chrono::milliseconds delay, Completion done);

} // namespace uvrdma
