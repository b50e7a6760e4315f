#pragma once

#include "base/bytes.hpp"

namespace uvrdma::detail {

/// Copies as `copy_bytes` does, but on x86 writes past the processor's caches. No line of the target then has to be
/// fetched first, from memory or from another core. That suits a sweep over more than the caches hold.
/// The two must not overlap. Later stores become visible after these.
void copy_past_caches(std::byte* target, Bytes source);

} // namespace uvrdma::detail
