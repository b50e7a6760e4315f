#include "endpoint/queue_limits.hpp"

#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

constexpr std::size_t min_count_limit = 1024;

} // namespace

Error QueueLimits::check_order() const {
    if (!is_refusing()) return {};
    return {std::errc::no_buffer_space, "it would overtake an operation that was refused for lack of room: wait for "
                                        "drain, or raise max_queued_bytes"};
}

Error QueueLimits::check_room() const {
    if (has_room()) return {};
    if (is_refusing()) return check_order();
    return {std::errc::no_buffer_space, describe_size(held_bytes_) + " are queued, and max_queued_bytes is " +
                                            describe_size(max_queued_bytes_) + ": wait for drain, or raise it"};
}

Error QueueLimits::check_room_for_flush() const {
    return is_refusing() ? check_order() : check_count(queued_flushes_, "flushes");
}

Error QueueLimits::check_count(std::size_t count, const char* what) const {
    const std::size_t limit = std::max(min_count_limit, max_queued_bytes_ / Operation::fixed_cost);
    if (count < limit || admits_all_) return {};
    return {std::errc::no_buffer_space,
            std::to_string(limit) + " " + what + " are queued: wait for callbacks, or raise max_queued_bytes"};
}

void QueueLimits::charge(Operation& operation, std::size_t size, std::size_t held_size) {
    operation.charge = Operation::fixed_cost + size;
    queued_bytes_ += operation.charge;
    if (operation.kind == Operation::Kind::flush) ++queued_flushes_;
    if (operation.is_from_layer) return;

    operation.held = Operation::fixed_cost + held_size;
    held_bytes_ += operation.held;
    operation.older = youngest_;
    (youngest_ ? youngest_->younger : oldest_) = &operation;
    youngest_ = &operation;
}

void QueueLimits::release(Notice& notice) {
    if (&notice == refusal_) refusal_ = nullptr;
    const Operation* operation = notice.as_operation();
    if (!operation || operation->charge == 0) return; // it never started
    queued_bytes_ -= operation->charge;
    if (operation->kind == Operation::Kind::flush) --queued_flushes_;
    if (operation->is_from_layer) return;

    held_bytes_ -= operation->held;
    (operation->older ? operation->older->younger : oldest_) = operation->younger;
    (operation->younger ? operation->younger->older : youngest_) = operation->older;
}

} // namespace uvrdma::detail
