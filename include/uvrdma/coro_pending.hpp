#pragma once

// The awaitable of <uvrdma/coro.hpp>.

#include <uvrdma/coro_arguments.hpp>
#include <uvrdma/coro_task.hpp>
#include <uvrdma/timer.hpp>

#include <vector>

namespace uvrdma::detail {
struct PendingAccess;
} // namespace uvrdma::detail

namespace uvrdma::coro {

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdangling-pointer" // a Finisher clears the pointer to itself when it is destroyed
#endif

/// An operation that has started. `co_await` gives its result, or throws its `Error`.
/// Keep several to have them in flight at once, and move them as you like until they are awaited.
/// One that lends memory must be awaited: dropping it unfinished aborts its endpoint, which is the only way to
/// get the memory back at once.
template <class T = void> class [[nodiscard]] Pending {
public:
    /// The callback that finishes it.
    class Finisher {
    public:
        /// Takes over from `other`.
        Finisher(Finisher&& other) noexcept
            : pending_(std::exchange(other.pending_, nullptr)), endpoint_(std::move(other.endpoint_)),
              is_given_up_(other.is_given_up_) {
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
                drop_result(error, std::forward<Result>(result)...);
                return;
            }
            note_session(pending->use_.endpoint, result...);
            pending->error_ = error;
            if (error && pending->is_answer_) pending->put_off_end_of_connection();
            if constexpr (std::is_void_v<T> || sizeof...(Result) > 0) {
                if (!pending->error_) pending->value_.emplace(std::forward<Result>(result)...);
            }
            pending->waiter_.resume();
        }

    private:
        friend class Pending;
        explicit Finisher(Pending& pending) : pending_(&pending) { pending.finisher_ = this; }

        /// Unlinks this and its `Pending` from each other. Returns the `Pending`, or null if it is gone.
        Pending* release() {
            if (!pending_) return nullptr;
            pending_->finisher_ = nullptr;
            pending_->stop_timers();
            return std::exchange(pending_, nullptr);
        }

        /// The result of `connect` is an endpoint, also after a failure.
        template <class... Result> static void note_session(uvrdma::Endpoint& endpoint, const Result&... result) {
            if constexpr (sizeof...(Result) == 1 && (detail::IsA<Result, uvrdma::Endpoint> && ...)) {
                endpoint = uvrdma::Endpoint(result...);
            }
        }

        template <class... Result> void drop_result(const Error& error, Result&&... result) {
            note_session(endpoint_, result...);
            if (error && !is_given_up_) detail::CoroutineAccess::log(endpoint_, error);
            if constexpr (sizeof...(Result) == 1 && std::same_as<T, Endpoint> && (std::same_as<Result, T> && ...)) {
                const detail::Discarding discarding;
                const T lost(std::forward<Result>(result)...);
            }
        }

        Pending* pending_;
        uvrdma::Endpoint endpoint_; ///< Where an error is logged. It is set when the `Pending` lets go.
        bool is_given_up_ = false;  ///< Its error would tell of no loss, or of a timeout that has been reported.
    };

    /// Calls `start` with the callback. So any call that takes a callback can be awaited.
    template <std::invocable<Finisher> Start>
    explicit Pending(Start&& start) { // NOLINT(bugprone-forwarding-reference-overload): a Pending cannot be called
        static_assert(detail::survives_co_await<Start>, "GCC 12 would destroy the captures twice: capture with [&]");
        start(Finisher(*this));
    }
    /// Takes the operation of `other`, which must not be awaited.
    Pending(Pending&& other) noexcept { take(other); }
    /// Drops its own operation, and takes that of `other`.
    Pending& operator=(Pending&& other) noexcept {
        if (this != &other) {
            drop();
            take(other);
        }
        return *this;
    }
    /// Unless it lends memory, the operation goes on. Its `Error` goes to `on_log`. Its result is dropped, and
    /// the endpoint of a `connect` or an `accept` is ended. The message of a `recv` stays for a later one.
    ~Pending() { drop(); }

    /// For `co_await`.
    detail::Awaiter<Pending> operator co_await() { return detail::Awaiter<Pending>(*this); }
    /// For `co_await`.
    bool await_ready() const { return finisher_ == nullptr; }
    /// For `co_await`.
    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiter) { waiter_.set(waiter); }
    /// For `co_await`.
    T await_resume() {
        is_outcome_taken_ = true;
        if (!value_) {
            if (error_) throw detail::FailedOperation(error_, use_, only_waits_);
            throw Error(Errc::closed, "the session is gone, or another layer has taken the endpoint");
        }
        if constexpr (!std::is_void_v<T>) return std::move(*value_);
    }

private:
    friend class Endpoint;
    friend class detail::Awaiter<Pending>;
    friend struct detail::PendingAccess;

    /// What the timers of `with_timeout` share with the `Pending`, which may move.
    struct Timeouts {
        Pending* pending = nullptr; ///< Null once it has finished.
        std::vector<SessionTimer> timers;
    };

    /// Starts an operation of an endpoint.
    template <class Start>
    explicit Pending(detail::Use use, bool lends_memory, const Start& start)
        : use_(std::move(use)), lends_memory_(lends_memory) {
        start(Finisher(*this));
    }

    void tell(detail::TaskState& waiter) {
        waiter.concern.add(use_);
        if (waiter.log) return;
        const bool has_endpoint = use_.endpoint != uvrdma::Endpoint();
        waiter.log = has_endpoint ? detail::CoroutineAccess::log_writer(use_.endpoint) : std::move(log_);
    }

    void take(Pending& other) noexcept {
        use_ = std::move(other.use_);
        log_ = std::move(other.log_);
        lends_memory_ = other.lends_memory_;
        only_waits_ = other.only_waits_;
        is_answer_ = other.is_answer_;
        cancel_ = std::move(other.cancel_);
        give_back_ = std::move(other.give_back_);
        timeouts_ = std::move(other.timeouts_);
        finisher_ = std::exchange(other.finisher_, nullptr);
        waiter_ = {};
        error_ = other.error_;
        is_outcome_taken_ = std::exchange(other.is_outcome_taken_, true);
        value_.reset();
        if (other.value_) value_.emplace(std::move(*other.value_));
        if (finisher_) finisher_->pending_ = this;
        if (timeouts_) timeouts_->pending = this;
    }

    /// If this threw, the task would never take the messages that came before the end.
    void put_off_end_of_connection() {
        if (use_.endpoint.is_open() || !use_.endpoint.has_unread_messages()) return;
        const Error error = std::exchange(error_, {});
        if (!only_waits_) detail::CoroutineAccess::log(use_.endpoint, error);
    }

    void log_unknown_error() const noexcept {
        // A wait that ends because its endpoint or listener has closed has lost nothing.
        const bool is_harmless = only_waits_ && error_ == Errc::closed;
        if (!is_harmless) detail::CoroutineAccess::log(use_.endpoint, error_);
    }

    void give_back([[maybe_unused]] std::optional<detail::Stored<T>>& result) noexcept {
        if constexpr (std::same_as<T, Buffer>) {
            if (result && give_back_) give_back_(std::move(*result));
        }
    }

    void drop() noexcept {
        if (error_ && !is_outcome_taken_) log_unknown_error();
        if (!is_outcome_taken_) give_back(value_);
        if constexpr (std::same_as<T, Endpoint>) {
            const detail::Discarding discarding;
            value_.reset();
        }
        if (!finisher_) return;
        let_go(false);
        if (lends_memory_) detail::CoroutineAccess::take_back_loan(use_.endpoint);
    }

    /// Leaves the operation to itself.
    void let_go(bool is_cancelled) noexcept {
        finisher_->endpoint_ = use_.endpoint;
        finisher_->is_given_up_ = is_cancelled || only_waits_;
        finisher_->release();
    }

    template <class Owner> void add_timeout(Owner& owner, std::chrono::milliseconds timeout) {
        if (!finisher_) return;
        if (!timeouts_) timeouts_ = std::make_shared<Timeouts>(Timeouts{this, {}});
        const auto on_time = [timeouts = timeouts_, timeout](const Error& cancelled) {
            if (!cancelled && timeouts->pending) timeouts->pending->time_out(timeout);
        };
        SessionTimer& timer = timeouts_->timers.emplace_back();
        timer = start_timer(owner, timeout, on_time);
        log_ = detail::CoroutineAccess::log_writer(owner);
    }

    void stop_timers() noexcept {
        if (!timeouts_) return;
        timeouts_->pending = nullptr;
        for (const SessionTimer& timer : timeouts_->timers) timer.cancel();
        timeouts_.reset();
    }

    void time_out(std::chrono::milliseconds timeout) {
        std::string message = "timed out after " + std::to_string(timeout.count()) + " ms";
        if (lends_memory_) message += ", and the connection was aborted to get the lent memory back";
        error_ = Error(std::errc::timed_out, std::move(message));
        let_go(lends_memory_ || cancel_);
        if (lends_memory_) use_.endpoint.abort_operations();
        if (lends_memory_ && only_waits_) use_.endpoint.abort(); // the memory of a `recv_into` may belong to a message
        if (cancel_) cancel_();
        waiter_.resume();
    }

    // It works on a copy, because this object may lie in the coroutine frame that is destroyed.
    void abandon() const { detail::Waiter(waiter_).abandon(); }

    detail::Use use_;
    Completion log_; ///< The session's, for an operation that has no endpoint.
    bool lends_memory_ = false;
    bool only_waits_ = false;          ///< For a message, a client, room or the end.
    bool is_answer_ = false;           ///< It is one of the first sends after a message.
    Callback<void()> cancel_;          ///< What a timeout does to the operation. Without it, the operation goes on.
    Callback<void(Buffer)> give_back_; ///< Only a `recv` has it, for a message that the program does not get.
    std::shared_ptr<Timeouts> timeouts_;
    Finisher* finisher_ = nullptr;
    detail::Waiter waiter_;
    Error error_;
    bool is_outcome_taken_ = false; ///< By `co_await`, or by another `Pending`.
    std::optional<detail::Stored<T>> value_;
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic pop
#endif

} // namespace uvrdma::coro

namespace uvrdma::detail {

/// Lets the other coroutine headers reach private members of `Pending`.
struct PendingAccess {
    /// Starts an operation that a timeout cancels. `start` returns a handle that has a `cancel`.
    template <class T, class Start> static coro::Pending<T> start_cancellable(Use use, const Start& start) {
        Callback<void()> cancel;
        coro::Pending<T> pending(std::move(use), false,
                                 [&](auto done) { cancel = [handle = start(std::move(done))] { handle.cancel(); }; });
        pending.cancel_ = std::move(cancel);
        return pending;
    }

    /// Starts a wait for something that may never come.
    template <class T, class Start> static coro::Pending<T> start_waiting(Use use, const Start& start) {
        coro::Pending<T> pending(std::move(use), false, start);
        pending.only_waits_ = true;
        return pending;
    }

    template <class Owner> static coro::Pending<> sleep(Owner& owner, std::chrono::milliseconds delay) {
        coro::Pending<> pending = start_cancellable<void>(
            CoroutineAccess::use_of(owner), [&](auto done) { return start_timer(owner, delay, std::move(done)); });
        pending.log_ = CoroutineAccess::log_writer(owner);
        return pending;
    }

    template <class T, class Owner>
    static void add_timeout(coro::Pending<T>& pending, Owner& owner, std::chrono::milliseconds timeout) {
        pending.add_timeout(owner, timeout);
    }

    /// For a result that was awaited, but will not reach the program. Only a `recv` takes it back.
    template <class T> static void give_back(coro::Pending<T>& pending, std::optional<Stored<T>>& result) {
        pending.give_back(result);
    }
    template <class Awaitable, class Result> static void give_back(Awaitable& /*other*/, Result& /*result*/) {}
};

} // namespace uvrdma::detail
