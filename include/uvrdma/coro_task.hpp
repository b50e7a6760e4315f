#pragma once

// The coroutine type of <uvrdma/coro.hpp>.

#include <uvrdma/calls.hpp>
#include <uvrdma/coro_concern.hpp>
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

namespace uvrdma::coro {
class Endpoint;
} // namespace uvrdma::coro

namespace uvrdma::detail {

/// Unlike `std::derived_from`, it can be asked of an incomplete type.
template <class Given, class Base>
concept IsA = std::is_convertible_v<const Given*, const Base*>;

/// Lets the coroutine classes reach private members of the classes that they build on.
struct CoroutineAccess {
    static bool is_borrowed(const Payload& payload) noexcept { return payload.borrowed_; }
    static void log(const Endpoint& endpoint, const Error& error) noexcept { endpoint.log(error); }
    static void log_without_session(std::string_view line) noexcept { Endpoint::log_without_session(line); }
    static void receive_only_for(const Endpoint& endpoint, std::weak_ptr<const void> reader) {
        endpoint.receive_only_for(std::move(reader));
    }
    static void take_back_loan(const Endpoint& endpoint) noexcept { endpoint.take_back_loan(); }
    static void abort_for(const Endpoint& endpoint, const Error& error) noexcept { endpoint.abort_for(error); }
    static void end_unreachable(const Endpoint& endpoint) noexcept { endpoint.end_unreachable(); }
    static Completion log_writer(const Session& session) { return session.log_writer(); }
    static Completion log_writer(const Endpoint& endpoint) {
        return [endpoint](const Error& error) { endpoint.log(error); };
    }
    template <class Given> static Use use_of(const Given& given) {
        if constexpr (IsA<Given, coro::Endpoint>) {
            return given.awaited_use();
        } else if constexpr (IsA<Given, Endpoint>) {
            return plain_use(given);
        } else {
            return {};
        }
    }
    static Use plain_use(const Endpoint& endpoint) { return {endpoint, endpoint.is_to_client()}; }
    template <class Task> static auto& state_of(const Task& task) { return task.coroutine_.promise(); }
};

template <class T> using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// A coroutine that waits.
class Waiter {
public:
    template <class Promise> void set(std::coroutine_handle<Promise> coroutine);
    std::coroutine_handle<> handle() const { return handle_; }

    void resume() const {
        if (handle_) handle_.resume();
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
            task.report_failure();
            task.free(ended);
            return std::noop_coroutine();
        }
        void await_resume() const noexcept {}
    };

    template <class Argument> void note_argument(const Argument& argument) {
        if constexpr (IsA<Argument, Call>) concern.add_call_argument();
        if constexpr (IsA<Argument, Endpoint>) concern.add_argument(CoroutineAccess::use_of(argument));
    }

    /// Destroys the frame, and so this object. After a failure, its arguments are lost as its variables were.
    void free(std::coroutine_handle<> frame) const noexcept {
        std::optional<Discarding> discarding;
        if (exception) discarding.emplace();
        frame.destroy();
    }

    std::suspend_never initial_suspend() const noexcept { return {}; }
    Ending final_suspend() const noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }

    /// For a task that nobody waits for. Throws any exception but an `Error` or a lack of memory.
    void report_failure() try { pass_on_failure(); } catch (const FailedOperation& failed) {
        report(failed, &failed);
    } catch (const Error& error) {
        report(error, nullptr);
    } catch (const std::bad_alloc&) {
        report({}, nullptr); // making an Error would take memory
    }

    /// Logs `error`, and aborts the connection that it concerns. A close that is under way goes on.
    void report(const Error& error, const FailedOperation* failed) {
        const Endpoint concerned = concern.endpoint_for(failed);
        const bool aborts = concerned.is_open();
        if (aborts) CoroutineAccess::abort_for(concerned, error);
        const bool is_loss = aborts || (failed && failed->is_lost_work);
        if (error == Errc::closed && is_loss) {
            write_line({std::errc::not_connected, error.message()}); // the log takes `closed` for routine
        } else if (error != Errc::closed || is_spawned) {
            write_line(error);
        }
    }

    void write_line(const Error& error) {
        if (log) {
            log(error);
        } else {
            CoroutineAccess::log(Endpoint(), error);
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
    } catch (const FailedOperation& failed) {
        if (failed.is_lost_work || failed != Errc::closed) CoroutineAccess::log_without_session(failed.message());
    } catch (const Error& error) {
        if (error != Errc::closed) CoroutineAccess::log_without_session(error.message());
    } catch (const std::exception& other) {
        CoroutineAccess::log_without_session(other.what());
    } catch (...) {
        CoroutineAccess::log_without_session("an exception has ended a task");
    }

    std::exception_ptr exception;
    Concern concern;
    /// That of `spawn`, or else of the first session that it has waited for. An empty error means a lack of memory.
    Completion log;
    Waiter waiter;
    bool is_spawned = false;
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
        task_->free(handle_);
    } else {
        task_->waiter.abandon();
    }
}

/// What `co_await` makes of a `Pending` or a `Task`. It tells the waiting task what that has used, also if it need not
/// suspend.
template <class Awaitable> class Awaiter {
public:
    explicit Awaiter(Awaitable& awaitable) : awaitable_(awaitable) {}

    bool await_ready() const noexcept { return false; }
    template <class Promise> bool await_suspend(std::coroutine_handle<Promise> waiter) {
        if constexpr (std::derived_from<Promise, TaskState>) task_ = &waiter.promise();
        if (awaitable_.await_ready()) return false;
        awaitable_.await_suspend(waiter);
        return true;
    }
    auto await_resume() const {
        if (task_) awaitable_.tell(*task_);
        return awaitable_.await_resume();
    }

private:
    Awaitable& awaitable_;
    TaskState* task_ = nullptr;
};

template <class T> struct TaskResult : TaskState {
    TaskResult() : value() {}
    TaskResult(const TaskResult&) = delete;
    TaskResult& operator=(const TaskResult&) = delete;
    /// If nobody has taken the result, nobody can.
    ~TaskResult() {
        const Discarding discarding;
        value.~optional();
    }

    void return_value(T result) { value.emplace(std::move(result)); }
    T take() { return std::move(*value); }
    // The union lets the destructor end it. After a mere `reset`, GCC 16 warns that a second end may be uninitialized.
    union {
        std::optional<T> value;
    };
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
        /// For the compiler, which passes the coroutine's arguments.
        template <class... Arguments> explicit promise_type(const Arguments&... arguments) {
            (this->note_argument(arguments), ...);
        }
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
        if (is_done() || coroutine_.promise().is_abandoned) coroutine_.promise().free(coroutine_);
    }

    /// Lets it run on by itself. An `Error` that ends it later is treated as after `spawn`, and any other exception
    /// terminates. If one has ended it already, this throws it, so a loop that accepts clients should use `spawn`.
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
    detail::Awaiter<const Task> operator co_await() const { return detail::Awaiter<const Task>(*this); }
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
    friend class detail::Awaiter<const Task>;
    explicit Task(std::coroutine_handle<promise_type> coroutine) : coroutine_(coroutine) {}

    void tell(detail::TaskState& waiter) const {
        detail::TaskState& state = coroutine_.promise();
        waiter.concern.add(state.concern);
        if (!waiter.log) waiter.log = std::move(state.log);
    }

    std::coroutine_handle<promise_type> coroutine_;
};

/// Lets `task` run on by itself. An `Error` that ends it, or has ended it already, is never thrown. It goes to the
/// session's `on_log`, and aborts at most one connection, which is the first of these:
///
/// - The client among the task's arguments. A client is an endpoint that a listener has accepted.
/// - The one endpoint that stands out among those that it, or a task that it awaited, has used: a client before any
///   other, and then one that it has received from. If it was given several clients, a tie goes to the first.
/// - The endpoint of the operation that failed.
///
/// It spares a connection on which it has made calls, and one that is closing. A task that was given a `Call` aborts
/// nothing.
template <class T> void spawn(Session& session, Task<T> task) {
    detail::TaskState& state = detail::CoroutineAccess::state_of(task);
    state.log = detail::CoroutineAccess::log_writer(session);
    state.is_spawned = true;
    if (task.is_done()) state.report_failure();
}

} // namespace uvrdma::coro

/// @cond
template <class T> inline constexpr bool uvrdma::detail::is_task<uvrdma::coro::Task<T>> = true;
/// @endcond
