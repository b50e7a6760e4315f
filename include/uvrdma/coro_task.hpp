#pragma once

// The coroutine type and the awaitable of <uvrdma/coro.hpp>.

#include <uvrdma/error.hpp>

#include <concepts>
#include <coroutine>
#include <exception>
#include <optional>
#include <utility>
#include <variant>

namespace uvrdma::detail {

template <class T> using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// Where a detached task leaves the exception that ended it, while a callback is resuming it.
inline thread_local std::exception_ptr* escape_route = nullptr;

/// A coroutine that waits.
class Waiter {
public:
    template <class Promise> void set(std::coroutine_handle<Promise> coroutine);
    std::coroutine_handle<> handle() const { return handle_; }

    /// Resumes it, and throws what ends a detached task meanwhile.
    void resume() const {
        if (!handle_) return;
        std::exception_ptr escaped;
        std::exception_ptr* const outer = std::exchange(escape_route, &escaped);
        handle_.resume();
        escape_route = outer;
        if (escaped) std::rethrow_exception(escaped);
    }

    /// It will never be resumed, nor will those that wait for it: their frames may go.
    void abandon() const;

private:
    std::coroutine_handle<> handle_;
    struct TaskState* task_ = nullptr;
};

struct TaskState {
    struct Ending {
        bool await_ready() const noexcept { return false; }
        template <class Promise> std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> ended) noexcept {
            TaskState& task = ended.promise();
            if (!task.is_detached) return task.waiter.handle() ? task.waiter.handle() : std::noop_coroutine();
            if (task.exception && !escape_route) std::rethrow_exception(task.exception); // terminates, and says why
            if (task.exception) *escape_route = task.exception;
            ended.destroy();
            return std::noop_coroutine();
        }
        void await_resume() const noexcept {}
    };

    std::suspend_never initial_suspend() const noexcept { return {}; }
    Ending final_suspend() const noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }

    std::exception_ptr exception;
    Waiter waiter;
    bool is_detached = false;
    bool is_abandoned = false;
};

template <class Promise> void Waiter::set(std::coroutine_handle<Promise> coroutine) {
    handle_ = coroutine;
    if constexpr (std::derived_from<Promise, TaskState>) task_ = &coroutine.promise();
}

inline void Waiter::abandon() const {
    if (!task_) return;
    task_->is_abandoned = true;
    task_->is_detached ? handle_.destroy() : task_->waiter.abandon();
}

template <class T> struct TaskResult : TaskState {
    void return_value(T result) { value.emplace(std::move(result)); }
    T take() { return std::move(*value); }
    std::optional<T> value;
};

template <> struct TaskResult<void> : TaskState {
    void return_void() const {}
    void take() const {}
};

} // namespace uvrdma::detail

/// Coroutines, as a thin layer on the callbacks.
namespace uvrdma::coro {

/// The return type of a coroutine. It starts at once, and runs on the loop's thread. Await it to get its
/// result or its exception. If its session is destroyed while it waits, it is never resumed, and is freed.
template <class T = void> class [[nodiscard]] Task {
public:
    /// For the compiler.
    struct promise_type : detail::TaskResult<T> {
        /// For the compiler.
        Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    };

    /// Takes the coroutine of `other`, which must not be used again.
    Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, {})) {}
    /// Lets a coroutine that has not ended run on, as `detach` does.
    ~Task() {
        if (!coroutine_) return;
        coroutine_.promise().is_detached = true;
        if (is_done() || coroutine_.promise().is_abandoned) coroutine_.destroy();
    }

    /// Lets it run on by itself. An `Error` that ends it then aborts the endpoint that it last awaited, and
    /// any other exception terminates. If one has ended it already, this throws it.
    void detach() && {
        const Task dropped(std::move(*this));
        if (const auto& exception = dropped.coroutine_.promise().exception) std::rethrow_exception(exception);
    }

    /// Whether it has ended.
    bool is_done() const { return coroutine_.done(); }
    /// The `Error` that ended it, if any. Throws any other exception that did.
    Error error() const try {
        if (const auto& exception = coroutine_.promise().exception) std::rethrow_exception(exception);
        return {};
    } catch (const Error& failure) {
        return failure;
    }

    /// For `co_await`.
    bool await_ready() const { return is_done(); }
    /// For `co_await`.
    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiter) const {
        coroutine_.promise().waiter.set(waiter);
    }
    /// For `co_await`.
    T await_resume() const {
        if (const auto& exception = coroutine_.promise().exception) std::rethrow_exception(exception);
        return coroutine_.promise().take();
    }

private:
    explicit Task(std::coroutine_handle<promise_type> coroutine) : coroutine_(coroutine) {}

    std::coroutine_handle<promise_type> coroutine_;
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdangling-pointer" // a Finisher takes its address back when it goes
#endif

/// An operation that has started. `co_await` gives its result, or throws its `Error`.
/// Keep several to have them in flight at once. One that lends memory must be awaited.
template <class T = void> class [[nodiscard]] Pending {
public:
    /// The callback that finishes it.
    class Finisher {
    public:
        /// Takes over from `other`.
        Finisher(Finisher&& other) noexcept : pending_(std::exchange(other.pending_, nullptr)) {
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
            if (!pending) return;
            pending->error_ = error;
            if constexpr (std::is_void_v<T> || sizeof...(Result) > 0) {
                if (!error) pending->value_.emplace(std::forward<Result>(result)...);
            }
            pending->waiter_.resume();
        }

    private:
        friend class Pending;
        explicit Finisher(Pending& pending) : pending_(&pending) { pending.finisher_ = this; }

        Pending* release() {
            if (pending_) pending_->finisher_ = nullptr;
            return std::exchange(pending_, nullptr);
        }

        Pending* pending_;
    };

    /// Calls `start` with the callback. So any call that takes a callback can be awaited.
    template <std::invocable<Finisher> Start> explicit Pending(const Start& start) { start(Finisher(*this)); }
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;
    /// The operation goes on, and its result is dropped.
    ~Pending() {
        if (finisher_) finisher_->release();
    }

    /// For `co_await`.
    bool await_ready() const { return finisher_ == nullptr; }
    /// For `co_await`.
    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiter) { waiter_.set(waiter); }
    /// For `co_await`.
    T await_resume() {
        if (!value_) throw error_ ? Error(error_) : Error(Errc::closed, "the session is gone");
        if constexpr (!std::is_void_v<T>) return std::move(*value_);
    }

private:
    void abandon() const { detail::Waiter(waiter_).abandon(); } // a copy, since this may be in the frame that goes

    Finisher* finisher_ = nullptr;
    detail::Waiter waiter_;
    Error error_;
    std::optional<detail::Stored<T>> value_;
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic pop
#endif

} // namespace uvrdma::coro
