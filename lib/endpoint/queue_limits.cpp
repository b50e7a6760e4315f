#include "endpoint/queue_limits.hpp"

#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

constexpr std::size_t min_flush_limit = 1024;

} // namespace

Error QueueLimits::check_room() const {
    if (has_room()) return {};
    return {std::errc::no_buffer_space, describe_size(queued_bytes_) + " are queued, and max_queued_bytes is " +
                                            describe_size(max_queued_bytes_) + ": wait for callbacks, or raise it"};
}

// A full queue is the very reason to flush, so flushes have a limit of their own.
Error QueueLimits::check_room_for_flush() const {
    const std::size_t limit = std::max(min_flush_limit, max_queued_bytes_ / Operation::fixed_cost);
    if (queued_flushes_ < limit) return {};
    return {std::errc::no_buffer_space,
            std::to_string(limit) + " flushes are queued: wait for callbacks, or raise max_queued_bytes"};
}

} // namespace uvrdma::detail
