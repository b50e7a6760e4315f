#pragma once

// Makes a mistaken call fail with a sentence that names the right form, in place of a list of candidates.
//
// A function template that ends in UVRDMA_REFUSE("...") is as good as deleted. One whose parameters are `(...)` is the
// worst match for any argument, so it gets only the calls that no other overload takes.

#include <uvrdma/export.hpp>

/// @cond
#ifdef __clang__
// clang-format off
#define UVRDMA_REFUSE(text)                                                                                            \
    _Pragma("clang diagnostic push")                                                                                   \
    _Pragma("clang diagnostic ignored \"-Wgcc-compat\"")                                                               \
    __attribute__((diagnose_if(true, text, "error")))                                                                  \
    _Pragma("clang diagnostic pop")
// clang-format on
#else
// GCC quotes the constraint of a deleted function. Its attribute `unavailable` would fool a `requires` expression.
#define UVRDMA_REFUSE(text) requires(detail::advice(text)) = delete

namespace uvrdma::detail {
constexpr bool advice(const char*) {
    return true;
}
} // namespace uvrdma::detail
#endif

#define UVRDMA_ABOUT_DATA                                                                                              \
    "Data is a string, a key, or a contiguous range of bytes or numbers, such as std::span(pointer, count). For one "  \
    "number, or a struct with no pointer or string in it, pass std::as_bytes(std::span(&object, 1)); for a range of "  \
    "such structs, std::as_bytes(std::span(range))"

#define UVRDMA_ABOUT_READS                                                                                             \
    "The memory is not constant. It is a contiguous range of bytes or numbers, such as std::span(pointer, count) or "  \
    "std::as_writable_bytes(std::span(&object, 1)). For a part, use key.slice(offset, size)"

#define UVRDMA_ABOUT_LOANS                                                                                             \
    "borrowed memory needs a callback, which tells when the loan ends: add [](const uvrdma::Error& error) { ... }"

#define UVRDMA_ABOUT_TEMPORARY_REGIONS                                                                                 \
    "a temporary Region revokes its keys at once: keep it in a variable, as in auto region = session.expose(...), "    \
    "for as long as peers use region.key(peer)"

#define UVRDMA_ABOUT_REQUESTS                                                                                          \
    "a request may still be on its way after a timeout: pass it without borrow, or std::move it"
/// @endcond
