#include "waiting.hpp"

namespace uvrdma::python {

py::object WaitList::add() {
    if (waiters_.size() > next_sweep_size_) drop_cancelled();
    const PendingPtr waiter = driver_->add_future();
    waiter->on_unwanted = [weak_list = weak_from_this()] {
        if (const auto list = weak_list.lock()) list->wake_one();
    };
    waiters_.push_back(waiter);
    return waiter->future;
}

/// Keeps the list from growing where tasks time out again and again.
void WaitList::drop_cancelled() {
    for (std::size_t left = waiters_.size(); left > 0 && !waiters_.empty(); --left) {
        const PendingPtr waiter = waiters_.front();
        const bool stays = is_awaited(*waiter);
        waiters_.pop_front();
        if (stays) {
            waiters_.push_back(waiter);
        } else {
            driver_->discard(waiter);
        }
    }
    next_sweep_size_ = 2 * waiters_.size();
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
    waiters_->wake_all();
}

std::optional<Error> Ending::outcome() const {
    if (!outcome_ && driver_->is_stopped()) return session_aborted();
    return outcome_;
}

void Ending::throw_if_failed() const {
    if (const Error error = outcome().value_or(Error())) throw Error(error);
}

py::object Ending::wait() {
    return outcome() ? py::none() : waiters_->add();
}

} // namespace uvrdma::python
