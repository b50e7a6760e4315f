#pragma once

// The awaitable of <uvrdma/coro.hpp>.

#include <uvrdma/coro_task.hpp>

namespace uvrdma::coro { // NOLINT(modernize-concat-nested-namespaces): Doxygen cannot read that form
inline namespace layout2 {

class Endpoint;

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdangling-pointer" // a Finisher clears the pointer to itself when it is destroyed
#endif

/// An operation that has started. `co_await` gives its result, or throws its `Error`.
/// Keep several to have them in flight at once. One that lends memory must be awaited: dropping it
/// unfinished aborts its endpoint, which is the only way to get the memory back at once.
template <class T = void> class [[nodiscard]] Pending {
public:
    /// The callback that finishes it.
    class Finisher {
    public:
        /// Takes over from `other`.
        Finisher(Finisher&& other) noexcept
            : pending_(std::exchange(other.pending_, nullptr)), endpoint_(std::move(other.endpoint_)) {
            if (pending_) pending_->finisher_ = this;
        }
        /// If it was never called, the coroutine that waits is never resumed.
        ~Finisher() {
            if (Pending* pending = release()) pending->abandon();
        }

        /// Whether its `Pending` is still there.
        bool is_wanted() const { return pending_ != nullptr; }

        /// Resumes the coroutine with `error`, or else with the result.
        template <class... Result> void operator()(const Error& error, Result&&... result) {
            Pending* pending = release();
            if (!pending) {
                log_unawaited_error(error, result...);
                return;
            }
            pending->error_ = error;
            if constexpr (std::is_void_v<T> || sizeof...(Result) > 0) {
                if (!error) pending->value_.emplace(std::forward<Result>(result)...);
            }
            pending->waiter_.resume();
        }

    private:
        friend class Pending;
        explicit Finisher(Pending& pending) : pending_(&pending) { pending.finisher_ = this; }

        /// Unlinks this and its `Pending` from each other. Returns the `Pending`, or null if it is gone.
        Pending* release() {
            if (pending_) pending_->finisher_ = nullptr;
            return std::exchange(pending_, nullptr);
        }

        template <class... Result> void log_unawaited_error(const Error& error, const Result&... result) {
            // The result of `connect` is an endpoint, also after a failure.
            if constexpr (std::is_constructible_v<uvrdma::Endpoint, const Result&...> && sizeof...(Result) == 1) {
                endpoint_ = uvrdma::Endpoint(result...);
            }
            if (error) detail::CoroutineAccess::log(endpoint_, error);
        }

        Pending* pending_;
        uvrdma::Endpoint endpoint_; ///< Where an error is logged. It is set when the `Pending` is dropped.
    };

    /// Calls `start` with the callback. So any call that takes a callback can be awaited.
    template <std::invocable<Finisher> Start> explicit Pending(const Start& start) { start(Finisher(*this)); }
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;
    /// Unless it lends memory, the operation goes on. Its result is dropped, and its `Error` goes to `on_log`.
    ~Pending() {
        if (!finisher_) return;
        finisher_->endpoint_ = endpoint_;
        finisher_->release();
        if (lends_memory_) detail::CoroutineAccess::take_back_loan(endpoint_);
    }

    /// For `co_await`.
    bool await_ready() const { return finisher_ == nullptr; }
    /// For `co_await`.
    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiter) { waiter_.set(waiter); }
    /// For `co_await`.
    T await_resume() {
        if (!value_) {
            if (error_) throw Error(error_);
            throw Error(Errc::closed, "the session is gone");
        }
        if constexpr (!std::is_void_v<T>) return std::move(*value_);
    }

private:
    friend class Endpoint;

    /// Starts an operation of `endpoint`.
    template <class Start>
    explicit Pending(uvrdma::Endpoint endpoint, bool lends_memory, const Start& start)
        : endpoint_(std::move(endpoint)), lends_memory_(lends_memory) {
        start(Finisher(*this));
    }

    // It works on a copy, because this object may lie in the coroutine frame that is destroyed.
    void abandon() const { detail::Waiter(waiter_).abandon(); }

    uvrdma::Endpoint endpoint_;
    bool lends_memory_ = false;
    Finisher* finisher_ = nullptr;
    detail::Waiter waiter_;
    Error error_;
    std::optional<detail::Stored<T>> value_;
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic pop
#endif

} // namespace layout2
} // namespace uvrdma::coro
