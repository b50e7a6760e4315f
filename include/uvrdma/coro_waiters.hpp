#pragma once

// The queue in which the coroutines of <uvrdma/coro.hpp> wait for a message, a client or an end.

#include <uvrdma/error.hpp>

#include <list>
#include <optional>
#include <utility>

namespace uvrdma::detail {

/// The finishers of those who wait, oldest first. Destroying it frees their coroutines.
template <class Finisher> class Waiters {
public:
    bool has_waiter() {
        while (!waiters_.empty() && !waiters_.front().is_wanted()) waiters_.pop_front();
        return !waiters_.empty();
    }

    /// These two only after `has_waiter` has returned true.
    const Finisher& oldest() const { return waiters_.front(); }
    Finisher take_oldest() {
        Finisher waiter(std::move(waiters_.front()));
        waiters_.pop_front();
        return waiter;
    }

    void add(Finisher waiter) {
        if (end_) {
            waiter(*end_);
            return;
        }
        forget_unwanted();
        waiters_.push_back(std::move(waiter));
    }

    /// Resumes every waiter with `why`, also those that come later.
    void end(const Error& why) {
        end_ = why;
        while (has_waiter()) take_oldest()(why);
    }

    /// Frees the coroutines that wait now.
    void abandon() noexcept {
        while (!waiters_.empty()) take_oldest();
    }

    bool has_ended() const { return end_.has_value(); }

private:
    /// Those that have timed out would pile up while nothing arrives. It looks when their number has doubled.
    void forget_unwanted() {
        if (waiters_.size() <= 2 * wanted_count_) return;
        waiters_.remove_if([](const Finisher& waiter) { return !waiter.is_wanted(); });
        wanted_count_ = waiters_.size();
    }

    std::list<Finisher> waiters_;
    std::size_t wanted_count_ = 0; ///< When it last looked.
    std::optional<Error> end_;
};

} // namespace uvrdma::detail
