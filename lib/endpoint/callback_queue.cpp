#include "endpoint/callback_queue.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {
namespace {

/// Whether the message of `earlier` is also true of `later`.
bool may_follow(const Operation& earlier, const Operation& later) {
    const bool is_about_the_queue = later.error == std::errc::no_buffer_space || later.error == Errc::closed;
    const bool is_refusal = earlier.charge == 0;
    return is_about_the_queue && is_refusal && earlier.done && later.done && earlier.kind == later.kind &&
           earlier.error.code() == later.error.code();
}

} // namespace

void CallbackQueue::push_refusal(OperationPtr operation) noexcept {
    ++new_refusals_;
    Operation* last = operations_.back();
    std::unique_ptr<Operation::Follower> follower;
    if (last && may_follow(*last, *operation)) {
        // Without memory for a follower, the operation itself takes its place in the queue.
        failure_of([&] { follower = std::make_unique<Operation::Follower>(); });
    }
    if (follower) {
        follower->done = std::move(operation->done);
        last->followers.push(std::move(follower));
        ++size_;
    } else {
        push(std::move(operation));
    }
}

void CallbackQueue::call_first() {
    --size_;
    if (Operation& first = *operations_.front(); !first.followers.empty()) {
        const Error error = first.error; // the callback may destroy the queue's contents
        Completion done = std::exchange(first.done, std::move(first.followers.pop()->done));
        done(error);
        return;
    }
    const OperationPtr operation = operations_.pop();
    if (operation->done) {
        operation->done(operation->error);
    } else if (operation->read_done) {
        Buffer result = operation->error ? Buffer() : Internals::buffer(std::move(operation->block));
        operation->read_done(operation->error, std::move(result));
    } else if (operation->atomic_done) {
        const std::uint64_t old_value = operation->error ? 0 : AtomicState::of(*operation).old_value;
        operation->atomic_done(operation->error, old_value);
    }
}

OperationQueue CallbackQueue::take_all() {
    size_ = 0;
    return std::move(operations_);
}

} // namespace uvrdma::detail
