#pragma once

// The ways in which tasks wait on an endpoint or a group.

#include "driver.hpp"

#include <deque>
#include <optional>

namespace uvrdma::python {

/// Tasks that wait until it is worth looking again, oldest first. The `wake` calls run no Python code.
class WaitList {
public:
    explicit WaitList(DriverPtr driver) : driver_(std::move(driver)) {}

    /// Returns the future to await.
    py::object add();
    /// For a task that no longer waits. If it has been woken already, the next one is woken in its place.
    void withdraw(py::handle future);
    void wake_one();
    void wake_all();

private:
    DriverPtr driver_;
    std::deque<PendingPtr> waiters_;
};

/// How an endpoint or a group has ended.
class Ending {
public:
    explicit Ending(const DriverPtr& driver) : driver_(driver), waiters_(driver) {}

    /// Only the first call counts.
    void set(const Error& outcome);
    /// Nothing before the end, and an empty error after a graceful one.
    std::optional<Error> outcome() const;
    void throw_if_failed() const;
    /// A future to await before asking again, or None once the end has come.
    py::object wait();
    /// For a task that no longer waits.
    void withdraw(py::handle future) { waiters_.withdraw(future); }

private:
    DriverPtr driver_;
    WaitList waiters_;
    std::optional<Error> outcome_;
};

} // namespace uvrdma::python
