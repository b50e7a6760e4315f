#pragma once

// The coroutine type of <uvrdma/coro.hpp>.

#include <uvrdma/session.hpp>

#include <concepts>
#include <coroutine>
#include <exception>
#include <new>
#include <optional>
#include <utility>
#include <variant>

/// Marks each coroutine in these headers. Clang 14 cannot compile an inline one with UBSan's check of function types.
#if defined(__clang__) && __clang_major__ < 15
#define UVRDMA_INLINE_COROUTINE [[clang::no_sanitize("function")]]
#else
#define UVRDMA_INLINE_COROUTINE
#endif

namespace uvrdma::detail {

/// Lets the coroutine classes reach private members of the classes that they build on.
struct CoroutineAccess {
    static bool is_borrowed(const Payload& payload) noexcept { return payload.borrowed_; }
    static void log(const Endpoint& endpoint, const Error& error) noexcept { endpoint.log(error); }
    static void log_without_session(std::string_view line) noexcept { Endpoint::log_without_session(line); }
    static void receive_only_for(const Endpoint& endpoint, std::weak_ptr<const void> reader) {
        endpoint.receive_only_for(std::move(reader));
    }
    static void take_back_loan(const Endpoint& endpoint) noexcept { endpoint.take_back_loan(); }
    static Completion log_writer(const Session& session) { return session.log_writer(); }
    template <class Task> static auto& state_of(const Task& task) { return task.coroutine_.promise(); }
};

/// What an awaited operation throws, unless it only waited for a message or a client. Even as `Errc::closed`, it tells
/// of lost work.
struct FailedWork : Error {
    explicit FailedWork(const Error& error) : Error(error) {}
};

template <class T> using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// While a callback resumes a coroutine, this points to where a detached task leaves the exception that ended it.
inline thread_local std::exception_ptr* escape_route = nullptr;

/// A coroutine that waits.
class Waiter {
public:
    template <class Promise> void set(std::coroutine_handle<Promise> coroutine);
    std::coroutine_handle<> handle() const { return handle_; }

    /// Resumes the coroutine. If an exception ends a detached task meanwhile, this throws it.
    void resume() const {
        if (!handle_) return;
        std::exception_ptr escaped;
        std::exception_ptr* const outer = std::exchange(escape_route, &escaped);
        handle_.resume();
        escape_route = outer;
        if (escaped) std::rethrow_exception(escaped);
    }

    /// Notes that neither the coroutine nor those that wait for it will ever be resumed, so their frames may be freed.
    void abandon() const;

private:
    std::coroutine_handle<> handle_;
    struct TaskState* task_ = nullptr;
};

struct TaskState {
    /// Runs when a task has ended. It resumes the task's waiter or, if the task is detached, frees it.
    struct Ending {
        bool await_ready() const noexcept { return false; }
        template <class Promise> std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> ended) noexcept {
            TaskState& task = ended.promise();
            if (!task.is_detached) {
                if (task.waiter.handle()) return task.waiter.handle();
                return std::noop_coroutine();
            }
            if (task.exception && escape_route) *escape_route = task.exception;
            task.log_failure();
            ended.destroy();
            return std::noop_coroutine();
        }
        void await_resume() const noexcept {}
    };

    std::suspend_never initial_suspend() const noexcept { return {}; }
    Ending final_suspend() const noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }

    /// Logs the error that ended a spawned task. Throws any exception that nobody else would learn of.
    void log_failure() {
        if (!exception) return;
        is_failure_known = true;
        if (!log) {
            if (escape_route) return; // `Waiter::resume` throws it
            std::rethrow_exception(exception);
        }
        try {
            std::rethrow_exception(exception);
        } catch (const Error& error) {
            log(error);
        } catch (const std::bad_alloc&) {
            log({}); // making an Error would take memory
        }
    }

    /// Throws the exception that ended the task, if one did.
    void pass_on_failure() {
        if (!exception) return;
        is_failure_known = true;
        std::rethrow_exception(exception);
    }

    /// A task belongs to no session, so this goes to standard error.
    void log_unknown_failure() noexcept try {
        if (!is_failure_known) pass_on_failure();
    } catch (const FailedWork& error) {
        CoroutineAccess::log_without_session(error.message());
    } catch (const Error& error) {
        if (error != Errc::closed) CoroutineAccess::log_without_session(error.message());
    } catch (const std::exception& other) {
        CoroutineAccess::log_without_session(other.what());
    } catch (...) {
        CoroutineAccess::log_without_session("an exception has ended a task");
    }

    std::exception_ptr exception;
    Completion log; ///< Set by `spawn`. An empty error stands for a lack of memory.
    Waiter waiter;
    bool is_detached = false;
    bool is_abandoned = false;
    bool is_failure_known = false;
};

template <class Promise> void Waiter::set(std::coroutine_handle<Promise> coroutine) {
    handle_ = coroutine;
    if constexpr (std::derived_from<Promise, TaskState>) task_ = &coroutine.promise();
}

inline void Waiter::abandon() const {
    if (!task_) return;
    task_->is_abandoned = true;
    if (task_->is_detached) {
        handle_.destroy();
    } else {
        task_->waiter.abandon();
    }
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
    /// Lets a coroutine that has not ended run on, as `detach` does. If an exception has ended it that nobody has
    /// asked for, this prints a line on standard error.
    ~Task() {
        if (!coroutine_) return;
        if (coroutine_.promise().exception) coroutine_.promise().log_unknown_failure();
        coroutine_.promise().is_detached = true;
        if (is_done() || coroutine_.promise().is_abandoned) coroutine_.destroy();
    }

    /// Lets it run on by itself. An `Error` that ends it then aborts the endpoint that it last awaited, and
    /// any other exception terminates. If one has ended it already, this throws it, so a loop that accepts
    /// clients should use `spawn`.
    void detach() && {
        const Task dropped(std::move(*this));
        dropped.coroutine_.promise().pass_on_failure();
    }

    /// Whether it has ended.
    bool is_done() const { return coroutine_.done(); }
    /// The `Error` that ended it, if any. Throws any other exception that did.
    Error error() const try {
        coroutine_.promise().pass_on_failure();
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
        coroutine_.promise().pass_on_failure();
        return coroutine_.promise().take();
    }

private:
    friend struct detail::CoroutineAccess;
    explicit Task(std::coroutine_handle<promise_type> coroutine) : coroutine_(coroutine) {}

    std::coroutine_handle<promise_type> coroutine_;
};

/// Lets `task` run on by itself. An `Error` that ends it, or has ended it already, goes to the session's `on_log`
/// and is never thrown. As after `detach`, one that ends it later also aborts the endpoint that it last awaited.
template <class T> void spawn(Session& session, Task<T> task) {
    detail::TaskState& state = detail::CoroutineAccess::state_of(task);
    state.log = detail::CoroutineAccess::log_writer(session);
    if (task.is_done()) state.log_failure();
}

} // namespace uvrdma::coro

/// @cond
template <class T> inline constexpr bool uvrdma::detail::is_task<uvrdma::coro::Task<T>> = true;
/// @endcond
