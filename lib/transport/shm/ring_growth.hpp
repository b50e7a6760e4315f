#pragma once

#include "loop/handles.hpp"
#include "transport/ring_budget.hpp"
#include "transport/shm/ring_writer.hpp"

namespace uvrdma::detail::shm {

/// Decides how much of its ring a writer uses. It takes more from the budget under load, and gives the pages back
/// when the load is over.
class RingGrowth {
public:
    /// `loan` covers the resting size. `after_writing` is called when a review may have put a record in the ring.
    RingGrowth(Loop& loop, Ring ring, RingWriter& writer, RingLoan loan, Callback<void()> after_writing)
        : loop_(loop), ring_(ring), writer_(writer), loan_(std::move(loan)), after_writing_(std::move(after_writing)) {}

    /// Makes the ring at least `size` long, if that can be had.
    void ask_for(std::size_t size) {
        if (size <= resting_size) return;
        was_needed_ = true;
        if (size > writer_.limit() && writer_.limit() < ring_size) grow(size);
    }

private:
    void grow(std::size_t size);
    void review();

    Loop& loop_;
    Ring ring_;
    RingWriter& writer_;
    RingLoan loan_;
    Callback<void()> after_writing_;
    std::unique_ptr<Timer> timer_; ///< It is there while the ring may hold more pages than at rest.
    bool was_needed_ = false;      ///< Since the last review.
};

} // namespace uvrdma::detail::shm
