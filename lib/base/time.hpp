#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace uvrdma::detail {

/// People write `milliseconds::max()` for "never", which must not overflow a deadline.
constexpr std::chrono::milliseconds longest_time = std::chrono::years(100);

/// The moment `delay` after `now_ns`, and never before it.
constexpr std::uint64_t deadline_after(std::uint64_t now_ns, std::chrono::milliseconds delay) {
    const std::chrono::nanoseconds bounded = std::clamp(delay, std::chrono::milliseconds(0), longest_time);
    return now_ns + static_cast<std::uint64_t>(bounded.count());
}

/// Rounded up, at most `longest_time`, and zero once the deadline has passed.
constexpr std::chrono::milliseconds time_until(std::uint64_t deadline_ns, std::uint64_t now_ns) {
    const std::uint64_t end_ns = std::clamp(deadline_ns, now_ns, deadline_after(now_ns, longest_time));
    const auto left_ns = static_cast<std::int64_t>(end_ns - now_ns);
    return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::nanoseconds(left_ns));
}

/// The same, rounded down.
constexpr std::chrono::milliseconds whole_time_until(std::uint64_t deadline_ns, std::uint64_t now_ns) {
    constexpr std::uint64_t almost_a_millisecond_ns = 999'999;
    return time_until(deadline_ns, now_ns + almost_a_millisecond_ns);
}

} // namespace uvrdma::detail
