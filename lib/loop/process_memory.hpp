#pragma once

// Memory as the kernel counts it.

#include "base/budget.hpp"
#include "base/bytes.hpp"

namespace uvrdma::detail {

std::size_t in_whole_pages(std::size_t size);
/// The size of all pages that `memory` touches.
std::size_t in_whole_pages(Bytes memory);

/// Gives `budget` what the rest of the process leaves of the kernel's `limit`. `label` names the line of Linux's
/// /proc/self/status that counts towards that limit. Returns the count.
std::size_t fit_to_kernels_limit(Budget& budget, std::uint64_t limit, std::string_view label);

} // namespace uvrdma::detail
