#pragma once

// Every C++ header begins with this one. Only a missing file keeps the compiler from going on to hundreds of errors.
#if __cplusplus < 202002L
#error "uvrdma needs C++20: compile with -std=c++20"
#include <stopping here, for want of C++20>
#define constexpr // Clang reads on in silence, and version 14 would crash at a constexpr destructor.
#endif

#include <uvrdma/export.h>

namespace uvrdma::detail {

/// The library's own door to the private parts of the public classes.
struct Internals;
/// The same for <uvrdma/coro.hpp>.
struct CoroutineAccess;

} // namespace uvrdma::detail
