#pragma once

#include <cstddef>
#include <utility>

namespace uvrdma::detail {

/// Bounds the memory that the rings of one session take.
class RingBudget {
public:
    virtual bool try_lend(std::size_t bytes) = 0;
    virtual void take_back(std::size_t bytes) = 0;

protected:
    ~RingBudget() = default;
};

/// What one ring has of that budget, until this is destroyed.
class RingLoan {
public:
    explicit RingLoan(RingBudget& budget) : budget_(budget) {}
    RingLoan(RingLoan&& other) noexcept : budget_(other.budget_), size_(std::exchange(other.size_, 0)) {}
    RingLoan& operator=(RingLoan&&) = delete;
    ~RingLoan() { cut_to(0); }

    /// Whether the loan is at least `size` now.
    bool try_raise_to(std::size_t size) {
        if (size <= size_) return true;
        if (!budget_.try_lend(size - size_)) return false;
        size_ = size;
        return true;
    }

    void cut_to(std::size_t size) {
        if (size >= size_) return;
        budget_.take_back(size_ - size);
        size_ = size;
    }

private:
    RingBudget& budget_;
    std::size_t size_ = 0;
};

} // namespace uvrdma::detail
