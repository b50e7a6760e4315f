#pragma once

#include <uvrdma/export.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

namespace uvrdma {

namespace detail {
template <class T> inline constexpr bool is_task = false;
} // namespace detail

/// Defined for function types alone, such as `Callback<void(int)>`.
template <class Signature> class Callback;

/// Holds any callable, also one that can only be moved. Captures of up to 48 bytes need no allocation, unless
/// moving them can throw.
template <class Result, class... Arguments> class Callback<Result(Arguments...)> {
public:
    /// An empty callback.
    constexpr Callback() noexcept {
        if (std::is_constant_evaluated()) storage_ = {}; // at run time, that would only cost time
    }
    /// An empty callback, from `nullptr`. A `0` is not taken for one, because it may be meant as a size.
    Callback(std::same_as<std::nullptr_t> auto) noexcept {}

    /// Takes `function`. A null pointer or an empty `std::function` gives an empty callback.
    template <class Function, class Stored = std::decay_t<Function>,
              std::enable_if_t<std::conjunction_v<std::negation<std::is_same<Stored, Callback>>,
                                                  std::is_invocable_r<Result, Stored&, Arguments...>>,
                               int> = 0>
    Callback(Function&& function) {
        static_assert(!std::is_void_v<Result> || !detail::is_task<std::invoke_result_t<Stored&, Arguments...>>,
                      "a callback's arguments end when it returns, so it cannot be a coroutine: call "
                      "coro::spawn(session, task) from it, or use coro::Listener, coro::Endpoint or coro::Calls");
        if constexpr (std::is_pointer_v<std::remove_reference_t<Function>> || requires { &Stored::operator bool; }) {
            if (!function) return;
        }
        if constexpr (fits_in_place<Stored>) {
            store<Stored>(std::forward<Function>(function));
        } else {
            store<Boxed<Stored>>(new Stored(std::forward<Function>(function)));
        }
    }

    /// Takes the function, and leaves `other` empty.
    Callback(Callback&& other) noexcept { take(other); }
    /// Destroys its own function, and takes that of `other`.
    Callback& operator=(Callback&& other) noexcept {
        if (this != &other) {
            // The old function is destroyed last, because the destructors of its captures may use this object.
            const Callback previous(std::move(*this));
            take(other);
        }
        return *this;
    }
    constexpr ~Callback() {
        if (table_) table_->destroy(storage_.data());
    }

    /// Whether there is something to call.
    explicit operator bool() const noexcept { return table_ != nullptr; }

    /// Calls the function, which must be there.
    Result operator()(Arguments... arguments) { // NOLINT(performance-unnecessary-value-param): they are forwarded
        return table_->call(storage_.data(), std::forward<Arguments>(arguments)...);
    }

private:
    static constexpr std::size_t capacity = 48;

    template <class Stored> static constexpr bool is_small = sizeof(Stored) <= capacity;
    template <class Stored>
    static constexpr bool
        fits_in_place = is_small<Stored> &&
                        alignof(Stored) <= alignof(void*) && std::is_nothrow_move_constructible_v<Stored>;

    /// Stands in for a function that does not fit in place, and owns it on the heap.
    template <class Stored> class Boxed {
    public:
        explicit Boxed(Stored* function) noexcept : function_(function) {}
        Boxed(Boxed&& other) noexcept : function_(std::exchange(other.function_, nullptr)) {}
        ~Boxed() { delete function_; }
        decltype(auto) operator()(Arguments&&... arguments) {
            return (*function_)(std::forward<Arguments>(arguments)...);
        }

    private:
        Stored* function_;
    };

    /// What a callback needs to know about the type of its function.
    struct Table {
        Result (*call)(void*, Arguments&&...);
        void (*relocate)(void* from, void* to) noexcept;
        void (*destroy)(void*) noexcept;
    };

    template <class Stored> struct Actions {
        static Stored& at(void* storage) noexcept { return *std::launder(static_cast<Stored*>(storage)); }
        static Result call(void* storage, Arguments&&... arguments) {
            return static_cast<Result>(at(storage)(std::forward<Arguments>(arguments)...));
        }
        static void destroy(void* storage) noexcept { at(storage).~Stored(); }
        static void relocate(void* from, void* to) noexcept {
            ::new (to) Stored(std::move(at(from)));
            destroy(from);
        }
        static constexpr Table table{call, relocate, destroy};
    };

    template <class Stored, class Source> void store(Source&& source) {
        ::new (storage_.data()) Stored(std::forward<Source>(source));
        table_ = &Actions<Stored>::table;
    }

    void take(Callback& other) noexcept {
        table_ = std::exchange(other.table_, nullptr);
        if (table_) table_->relocate(other.storage_.data(), storage_.data());
    }

    const Table* table_ = nullptr;
    alignas(void*) std::array<std::byte, capacity> storage_;
};

} // namespace uvrdma
