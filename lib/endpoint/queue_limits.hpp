#pragma once

#include "endpoint/operation.hpp"

namespace uvrdma::detail {

/// Counts what a user has queued on one endpoint, from the start of each operation until its callback.
class QueueLimits {
public:
    explicit QueueLimits(std::size_t max_queued_bytes) : max_queued_bytes_(max_queued_bytes) {}

    std::size_t queued_bytes() const { return queued_bytes_; }
    std::size_t max_queued_bytes() const { return max_queued_bytes_; }
    bool has_room() const { return queued_bytes_ < max_queued_bytes_; }

    // Each gives the refusal, or no error.
    Error check_room() const;
    Error check_room_for_flush() const;

    void charge(Operation& operation, std::size_t size) {
        operation.charge = Operation::fixed_cost + size;
        queued_bytes_ += operation.charge;
        if (operation.kind == Operation::Kind::flush) ++queued_flushes_;
    }

    /// An operation that was refused has not been charged.
    void release(const Operation& operation) {
        queued_bytes_ -= operation.charge;
        if (operation.kind == Operation::Kind::flush && operation.charge != 0) --queued_flushes_;
    }

private:
    std::size_t max_queued_bytes_;
    std::size_t queued_bytes_ = 0;
    std::size_t queued_flushes_ = 0;
};

} // namespace uvrdma::detail
