#include "waiting.hpp"

#include <algorithm>

namespace uvrdma::python {

py::object WaitList::add() {
    const PendingPtr waiter = driver_->add_future();
    waiter->is_turn = true;
    waiters_.push_back(waiter);
    return waiter->future;
}

void WaitList::withdraw(py::handle future) {
    const auto found =
        std::ranges::find(waiters_, future.ptr(), [](const PendingPtr& waiter) { return waiter->future.ptr(); });
    if (found == waiters_.end()) {
        wake_one();
        return;
    }
    const PendingPtr waiter = std::move(*found);
    waiters_.erase(found);
    driver_->discard(waiter);
}

void WaitList::wake_one() {
    if (waiters_.empty()) return;
    driver_->finish(waiters_.front());
    waiters_.pop_front();
}

void WaitList::wake_all() {
    while (!waiters_.empty()) wake_one();
}

void Ending::set(const Error& outcome) {
    if (!outcome_) outcome_ = outcome;
    waiters_.wake_all();
}

std::optional<Error> Ending::outcome() const {
    if (!outcome_ && driver_->is_stopped()) return session_aborted();
    return outcome_;
}

void Ending::throw_if_failed() const {
    if (const Error error = outcome().value_or(Error())) throw Error(error);
}

py::object Ending::wait() {
    if (outcome()) return py::none();
    py::object future = waiters_.add();
    if (outcome()) waiters_.wake_all(); // a signal handler has run meanwhile
    return future;
}

} // namespace uvrdma::python
