#pragma once

#include "memory/receive_budget.hpp"

namespace uvrdma::detail {

/// The fixed part of the receive budget that one connection holds: its first window, and after its end, the messages
/// that are still unread.
class BudgetShare {
public:
    explicit BudgetShare(ReceiveBudget& budget) : budget_(budget) {}
    BudgetShare(BudgetShare&& other) noexcept : budget_(other.budget_), held_(std::exchange(other.held_, 0)) {}
    ~BudgetShare() { keep_only(0); }

    /// Throws an Error if the budget is used up.
    void reserve(std::size_t bytes) {
        budget_.reserve(bytes);
        held_ = bytes;
    }

    /// Holds `bytes` from now on, whether or not they fit.
    void keep_only(std::size_t bytes) {
        if (held_ == 0 && bytes == 0) return; // the session, and with it the budget, may be gone
        budget_.release(held_);
        budget_.charge(bytes);
        held_ = bytes;
    }

private:
    ReceiveBudget& budget_;
    std::size_t held_ = 0;
};

} // namespace uvrdma::detail
