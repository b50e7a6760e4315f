#pragma once

// The ways in which tasks wait on an endpoint or a group.

#include "driver.hpp"

#include <deque>
#include <optional>

namespace uvrdma::python {

/// Tasks that wait until it is worth looking again, oldest first. The `wake` calls run no Python code.
class WaitList : public std::enable_shared_from_this<WaitList> {
public:
    explicit WaitList(DriverPtr driver) : driver_(std::move(driver)) {}

    /// Returns the future to await.
    py::object add();
    /// If that task turns out to be cancelled, the next one is woken in its place.
    void wake_one();
    void wake_all();

private:
    void drop_cancelled();

    DriverPtr driver_;
    std::deque<PendingPtr> waiters_;
    std::size_t next_sweep_size_ = 0;
};

/// How an endpoint or a group has ended.
class Ending {
public:
    explicit Ending(const DriverPtr& driver) : driver_(driver), waiters_(std::make_shared<WaitList>(driver)) {}

    /// Only the first call counts.
    void set(const Error& outcome);
    /// Nothing before the end, and an empty error after a graceful one.
    std::optional<Error> outcome() const;
    void throw_if_failed() const;
    /// A future to await before asking again, or None once the end has come.
    py::object wait();

private:
    DriverPtr driver_;
    std::shared_ptr<WaitList> waiters_;
    std::optional<Error> outcome_;
};

} // namespace uvrdma::python
