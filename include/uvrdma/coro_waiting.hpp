#pragma once

// How <uvrdma/coro.hpp> waits for time, and for several things at once.

#include <uvrdma/coro_pending.hpp>

#include <tuple>
#include <vector>

namespace uvrdma::detail {

template <class Owner>
concept TimerOwner = requires(Owner& owner) {
    start_timer(owner, std::chrono::milliseconds(), Completion());
};

/// What `co_await` gives.
template <class Awaitable> using Awaited = decltype(std::declval<Awaitable&>().await_resume());
template <class T> using ListOf = std::conditional_t<std::is_void_v<T>, void, std::vector<Stored<T>>>;

/// Throws nothing, so that a failure need not keep the caller from awaiting the next one.
template <class Awaitable>
UVRDMA_INLINE_COROUTINE coro::Task<> await_into(Awaitable& awaitable, std::optional<Stored<Awaited<Awaitable>>>& result,
                                                std::exception_ptr& first_failure) {
    try {
        if constexpr (std::is_void_v<Awaited<Awaitable>>) {
            co_await awaitable;
            result.emplace();
        } else {
            result.emplace(co_await awaitable);
        }
    } catch (...) {
        if (!first_failure) first_failure = std::current_exception();
    }
}

template <class Awaitables, class Results, std::size_t... Index>
void give_back_each(Awaitables& awaitables, Results& results, std::index_sequence<Index...> /*all*/) {
    (PendingAccess::give_back(std::get<Index>(awaitables), std::get<Index>(results)), ...);
}

template <std::size_t Index, class Awaitables, class Results>
UVRDMA_INLINE_COROUTINE coro::Task<> await_from(Awaitables& awaitables, Results& results,
                                                std::exception_ptr& first_failure) {
    if constexpr (Index < std::tuple_size_v<Awaitables>) {
        co_await await_into(std::get<Index>(awaitables), std::get<Index>(results), first_failure);
        co_await await_from<Index + 1>(awaitables, results, first_failure);
    }
    co_return;
}

} // namespace uvrdma::detail

namespace uvrdma::coro {

/// Ends once `delay` has passed, and never earlier. `owner` is a session or one of its endpoints.
/// If that session closes first, it throws `std::errc::operation_canceled`.
template <detail::TimerOwner Owner> Pending<> sleep(Owner&& owner, std::chrono::milliseconds delay) {
    return detail::PendingAccess::sleep(owner, delay);
}

/// Makes `operation` throw `std::errc::timed_out` unless it finishes within `timeout`, counted from now.
/// `owner` is the operation's session, or one of its endpoints.
///
/// After the timeout, the message or client that a `recv` or an `accept` waited for goes to the next one. A `connect`
/// or a call is cancelled. A `recv_into` aborts its endpoint, and any other operation that lends memory calls
/// `abort_operations`. The rest go on.
template <detail::TimerOwner Owner, class T>
Pending<T> with_timeout(Owner&& owner, std::chrono::milliseconds timeout, Pending<T> operation) {
    detail::PendingAccess::add_timeout(operation, owner, timeout);
    return operation;
}

/// Waits for every `Pending` or `Task` in `list`, even after a failure. It then throws the failure that is first in the
/// list, or gives a vector of the results, or nothing if they are `void`.
///
/// If it throws, the message of each `recv` in the list stays for a later one. The other results are dropped. Those of
/// their endpoints that came from `connect` or `accept`, and have no other handle, are ended.
template <class Awaitable>
UVRDMA_INLINE_COROUTINE Task<detail::ListOf<detail::Awaited<Awaitable>>> when_all(std::vector<Awaitable> list) {
    using Result = detail::Stored<detail::Awaited<Awaitable>>;
    std::vector<std::optional<Result>> results(list.size());
    std::vector<Result> values;
    values.reserve(list.size());
    std::exception_ptr first_failure;
    for (std::size_t index = 0; index < list.size(); ++index) {
        co_await detail::await_into(list[index], results[index], first_failure);
    }
    if (first_failure) {
        for (std::size_t index = 0; index < list.size(); ++index) {
            detail::PendingAccess::give_back(list[index], results[index]);
        }
        std::rethrow_exception(first_failure);
    }
    for (std::optional<Result>& result : results) values.push_back(std::move(*result));
    if constexpr (!std::is_void_v<detail::Awaited<Awaitable>>) co_return values;
}

/// The same for its arguments. It gives a tuple, in which `std::monostate` stands for `void`.
template <class... Awaitables>
UVRDMA_INLINE_COROUTINE Task<std::tuple<detail::Stored<detail::Awaited<Awaitables>>...>>
when_all(Awaitables... awaitables) {
    auto all = std::tie(awaitables...);
    std::tuple<std::optional<detail::Stored<detail::Awaited<Awaitables>>>...> results;
    std::exception_ptr first_failure;
    co_await detail::await_from<0>(all, results, first_failure);
    if (first_failure) {
        detail::give_back_each(all, results, std::index_sequence_for<Awaitables...>());
        std::rethrow_exception(first_failure);
    }
    co_return std::apply([](auto&... result) { return std::make_tuple(std::move(*result)...); }, results);
}

} // namespace uvrdma::coro
