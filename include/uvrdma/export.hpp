#pragma once

/// Marks what the shared library exports. Everything else is hidden.
#define UVRDMA_API __attribute__((visibility("default")))

namespace uvrdma::detail {
/// The library's own door to the private parts of the public classes.
struct Internals;
} // namespace uvrdma::detail
