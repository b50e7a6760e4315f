#pragma once

#include <uvrdma/export.h>

namespace uvrdma::detail {

/// The library's own door to the private parts of the public classes.
struct Internals;
/// The same for <uvrdma/coro.hpp>.
struct CoroutineAccess;

} // namespace uvrdma::detail
