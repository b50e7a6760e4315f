#pragma once

#include <uvrdma/export.h>

#include <cstddef>

/// Marks an inline call that tells the library which fields of a struct these headers know. The tag sets its symbol
/// apart from those of other releases, and so changes whenever a struct grows.
#define UVRDMA_PASSES_LAYOUT [[gnu::abi_tag("layout2"), gnu::always_inline]]

namespace uvrdma::detail {

/// The library's own door to the private parts of the public classes.
struct Internals;
/// The same for <uvrdma/coro.hpp>.
struct CoroutineAccess;

/// The offset of the first byte after `field`. Unlike `sizeof`, it leaves out the padding at the end of `whole`.
template <class Struct, class Field> std::size_t end_offset(const Struct& whole, const Field& field) noexcept {
    return static_cast<std::size_t>(reinterpret_cast<const char*>(&field + 1) - reinterpret_cast<const char*>(&whole));
}

} // namespace uvrdma::detail
