#pragma once

#include "loop/handles.hpp"
#include "transport/ring_budget.hpp"

#include <list>
#include <optional>

namespace uvrdma::detail {

/// The memory that a session lets its peers fill with unread messages.
class ReceiveBudget final : public RingBudget {
public:
    /// A connection that has grown. It is asked twice a second whether it still needs to be that large.
    class Borrower {
    public:
        virtual void review_growth() = 0;

    protected:
        ~Borrower() = default;

    private:
        friend class ReceiveBudget;
        std::optional<std::list<Borrower*>::iterator> place_;
    };

    ReceiveBudget(Loop& loop, std::size_t size) : loop_(loop), size_(size) {}

    std::size_t used() const { return used_; }
    std::size_t lent() const { return lent_; }

    /// Takes a connection's first window, or throws an Error.
    void reserve(std::size_t bytes);
    /// Takes memory that is filled already, whether or not it fits.
    void charge(std::size_t bytes) { used_ += bytes; }
    void release(std::size_t bytes) { used_ -= bytes; }

    /// Growth may use only half the budget, so that it cannot keep newcomers out.
    bool try_grow(std::size_t bytes);

    /// Rings in shared memory may use a quarter of the budget. They hold growth back, but never a newcomer, who would
    /// have been let in on TCP. So a session can hold up to 1.25 times its budget.
    bool try_lend(std::size_t bytes) override;
    void take_back(std::size_t bytes) override { lent_ -= bytes; }

    /// Does nothing if the borrower is being reviewed already.
    void start_reviewing(Borrower& borrower);
    void stop_reviewing(Borrower& borrower);
    /// Leaves the loop.
    void close() { timer_.reset(); }

private:
    void review_all();

    Loop& loop_;
    std::size_t size_;
    std::size_t used_ = 0;
    std::size_t lent_ = 0; ///< To rings. It is not part of `used_`.
    std::list<Borrower*> borrowers_;
    std::unique_ptr<Timer> timer_;
};

} // namespace uvrdma::detail
