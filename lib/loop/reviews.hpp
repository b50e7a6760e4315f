#pragma once

#include "base/budget.hpp"
#include "loop/handles.hpp"

#include <list>

namespace uvrdma::detail {

/// Holds memory that grows under load. Once it has grown, it is reviewed twice a second until it is back at rest.
/// It keeps its growth only if about that many bytes have passed through it since the last review.
class Elastic {
public:
    Elastic(const Elastic&) = delete;
    Elastic& operator=(const Elastic&) = delete;

protected:
    Elastic() = default;
    ~Elastic() { stop_reviews(); }

    /// Must come before it grows. Throws only `std::bad_alloc`.
    void start_reviews(Loop& loop);
    void stop_reviews() noexcept;

private:
    friend class Reviews;

    /// Gives back what the load since the last review has not needed. Returns whether it holds more than at rest.
    virtual bool shrink_to_load() = 0;
    /// Gives back all locked memory that is not in use just now.
    virtual void give_way() noexcept {}

    Reviews* reviews_ = nullptr;
    std::list<Elastic*>::iterator place_;
};

/// A session's one timer for taking memory back.
class Reviews {
public:
    explicit Reviews(Loop& loop) : loop_(loop) {}

    /// Leaves the loop.
    void close() noexcept;

private:
    friend class Elastic;

    void add(Elastic& elastic);
    void review_all();
    void give_way_if_on_own_thread();

    Loop& loop_;
    std::list<Elastic*> grown_;
    std::unique_ptr<Timer> timer_;
    std::atomic<std::thread::id> thread_; ///< The only one that may touch `grown_`.
    Budget::Surplus surplus_{locked_memory(), [this] { give_way_if_on_own_thread(); }};
};

} // namespace uvrdma::detail
