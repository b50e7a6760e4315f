#pragma once

#include "endpoint/operation.hpp"

namespace uvrdma::detail {

/// Counts what a user has queued on one endpoint or group, from the start of each operation until its callback, and
/// decides what else may start.
///
/// The limit is on the memory that the library holds. The oldest operation does not count, so one of any size can be
/// followed by another. Nor do a layer's messages, which that layer bounds.
class QueueLimits {
public:
    explicit QueueLimits(std::size_t max_queued_bytes) : max_queued_bytes_(max_queued_bytes) {}

    std::size_t queued_bytes() const { return queued_bytes_; }
    std::size_t max_queued_bytes() const { return max_queued_bytes_; }
    /// Whether a refusal has yet to be told. Until it is, nothing may start, because that could rely on what was
    /// refused.
    bool is_refusing() const { return refusal_ != nullptr; }
    bool has_room() const { return !is_refusing() && (counted_bytes() < max_queued_bytes_ || admits_all_); }
    bool is_half_empty() const { return !is_refusing() && counted_bytes() <= max_queued_bytes_ / 2; }
    /// For a binding whose every operation waits for `drain`.
    void admit_all() { admits_all_ = true; }

    // Each gives the refusal, or no error.
    Error check_order() const;
    Error check_room() const;
    Error check_room_for_flush() const;
    /// A full queue is the very reason to flush or to drain, so those have a limit of their own.
    Error check_count(std::size_t count, const char* what) const;

    /// Of its `size` bytes, the library holds `held_size` in memory of its own.
    void charge(Operation& operation, std::size_t size, std::size_t held_size);
    void note_refusal(const Notice& refusal) {
        if (!refusal_) refusal_ = &refusal;
    }
    /// Comes just before its callback.
    void release(Notice& notice);
    /// The operations are about to be destroyed.
    void forget_all() { *this = QueueLimits(max_queued_bytes_); }

private:
    std::size_t counted_bytes() const { return oldest_ ? held_bytes_ - oldest_->held : 0; }

    std::size_t max_queued_bytes_;
    std::size_t queued_bytes_ = 0;
    std::size_t held_bytes_ = 0;
    std::size_t queued_flushes_ = 0;
    // The ends of the list of all that are in `held_bytes_`.
    Operation* oldest_ = nullptr;
    Operation* youngest_ = nullptr;
    const Notice* refusal_ = nullptr;
    bool admits_all_ = false;
};

} // namespace uvrdma::detail
