#pragma once

// How a thread lets go of Python's global lock while it waits in the library.
//
// The GIL guards all that the binding has. The library's own state belongs to the loop's thread, and needs no lock. So
// that thread may run the library without the GIL, if each callback into the binding takes it back first.

#include "interpreter.hpp"

#include <chrono>
#include <type_traits>
#include <utility>

namespace uvrdma::python {

/// Lets other threads run until it is destroyed. No callback of the binding may come meanwhile.
class ReleasedGil {
public:
    ReleasedGil() : state_(PyEval_SaveThread()) {}
    ReleasedGil(const ReleasedGil&) = delete;
    ReleasedGil& operator=(const ReleasedGil&) = delete;
    ~ReleasedGil();

private:
    PyThreadState* state_;
};

/// A stay in the library without the GIL, which lasts until the first callback into the binding.
/// While such stays are banned, it keeps the GIL.
class UnlockedStay {
public:
    UnlockedStay();
    UnlockedStay(const UnlockedStay&) = delete;
    UnlockedStay& operator=(const UnlockedStay&) = delete;
    ~UnlockedStay() { end(); }

    /// Whether this thread is in one.
    static bool lasts();
    /// Takes the GIL back, unless this thread has it.
    static void end();

    // A fork must not copy the library halfway through a step, and an exit must not take it apart under a thread.
    static bool is_banned();
    static void ban();
    static void lift_ban();
    /// For a new child, which has none of its parent's other threads.
    static void forget_other_threads();
    /// Waits until no thread is in one, or for `patience`.
    static void wait_until_none(std::chrono::steady_clock::duration patience);
};

/// Wraps each callback that the library gets. It runs with the GIL, and its captures are destroyed with it.
template <class Function> class WithGil {
public:
    explicit WithGil(Function function) : function_(std::move(function)) {}
    WithGil(WithGil&& other) noexcept(std::is_nothrow_move_constructible_v<Function>)
        : function_(std::move(other.function_)), has_captures_(std::exchange(other.has_captures_, false)) {}
    ~WithGil() {
        if (has_captures_) UnlockedStay::end();
    }

    template <class... Arguments> std::invoke_result_t<Function&, Arguments...> operator()(Arguments&&... arguments) {
        UnlockedStay::end();
        return function_(std::forward<Arguments>(arguments)...);
    }

private:
    Function function_;
    bool has_captures_ = true;
};

} // namespace uvrdma::python
