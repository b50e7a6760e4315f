#include "memory/receive_budget.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {
namespace {

// A connection is idle for one whole interval within two of them, which leaves a second for its peer to answer.
constexpr std::chrono::milliseconds review_interval{500};

} // namespace

void ReceiveBudget::reserve(std::size_t bytes) {
    if (used_ > size_ || bytes > size_ - used_) {
        throw Error(std::errc::no_buffer_space, "the receive budget of " + describe_size(size_) +
                                                    " is used up: raise SessionOptions::receive_budget");
    }
    used_ += bytes;
}

bool ReceiveBudget::try_grow(std::size_t bytes) {
    if (used_ + lent_ + bytes > size_ / 2) return false;
    used_ += bytes;
    return true;
}

bool ReceiveBudget::try_lend(std::size_t bytes) {
    if (lent_ + bytes > size_ / 4) return false;
    lent_ += bytes;
    return true;
}

void ReceiveBudget::start_reviewing(Borrower& borrower) {
    if (borrower.place_) return;
    if (!timer_) timer_ = std::make_unique<Timer>(loop_, [this] { review_all(); });
    borrower.place_ = borrowers_.insert(borrowers_.end(), &borrower);
    if (!timer_->is_running()) timer_->start(review_interval);
}

void ReceiveBudget::stop_reviewing(Borrower& borrower) {
    if (const auto place = std::exchange(borrower.place_, {})) borrowers_.erase(*place);
}

void ReceiveBudget::review_all() {
    for (auto next = borrowers_.begin(); next != borrowers_.end();) {
        Borrower* borrower = *next++; // it may leave the list
        borrower->review_growth();
    }
    if (!borrowers_.empty()) timer_->start(review_interval);
}

} // namespace uvrdma::detail
