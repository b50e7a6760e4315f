#pragma once

#include "support/rig.hpp"

#include <uvrdma/coro_calls.hpp>

namespace test {

struct CoroutineRig : Rig {
    template <class T> Error finish(const coro::Task<T>& task) {
        run_until([&] { return task.is_done(); });
        return task.error();
    }

    /// Runs the coroutine `body`, which must succeed.
    template <class Body> void play(const Body& body) { CHECK_SUCCESS(finish(body())); }
};

template <class Awaitable> UVRDMA_INLINE_COROUTINE coro::Task<Error> failure_of(Awaitable awaitable) {
    try {
        co_await awaitable;
    } catch (const Error& error) {
        co_return error;
    }
    co_return Error();
}

} // namespace test
