#pragma once

#include "endpoint/operation.hpp"

#include <algorithm>

namespace uvrdma::detail {

/// Finished operations that wait for their callbacks, in order.
class CallbackQueue {
public:
    bool empty() const { return size_ == 0; }
    const Operation& first() const { return *operations_.front(); }

    void push(OperationPtr operation) {
        operation->release_registrations();
        operations_.push(std::move(operation));
        ++size_;
    }
    /// For an operation that never started. Of several refusals in a row that have the same cause, only the first
    /// is kept whole, and the others keep just their callbacks.
    void push_refusal(OperationPtr operation) noexcept;
    /// Takes the first callback out and calls it. Throws what that throws.
    void call_first();
    /// Forgets all, and gives the operations to whoever will destroy them.
    OperationQueue take_all();

    /// One run's calls to the user. Completions and arrivals take turns, so that neither can starve the other.
    /// `collect` adds the operations that have finished meanwhile, `complete` calls the first one back, and
    /// `deliver` passes on one arrival or returns false.
    template <class Collect, class Complete, class Deliver>
    void take_turns(const Collect& collect, const Complete& complete, const Deliver& deliver) {
        // Refusals come as fast as the user can make calls, so they must go as fast, or they would pile up.
        const std::size_t max_calls = calls_per_run + std::exchange(new_refusals_, 0);
        for (std::size_t calls = 0; calls < max_calls;) {
            collect();
            const std::size_t ready = std::min(size_, calls_per_run / 2);
            for (std::size_t done = 0; done < ready && !empty(); ++done) complete();
            std::size_t delivered = 0;
            while (delivered < std::max<std::size_t>(ready, 1) && deliver()) ++delivered;
            if (ready + delivered == 0) break;
            calls += ready + delivered;
        }
        new_refusals_ = 0; // else a callback that is refused again and again would make the runs ever longer
    }

private:
    // This limit makes one busy endpoint or group leave room for the rest of the loop.
    static constexpr std::size_t calls_per_run = 1024;

    OperationQueue operations_;
    std::size_t size_ = 0; ///< Counts followers too.
    std::size_t new_refusals_ = 0;
};

} // namespace uvrdma::detail
