#include "exchange.hpp"

#include "log.hpp"

namespace nvme {

Exchange::Exchange(std::shared_ptr<Queue> queue, const Command& command)
    : queue_(std::move(queue)), command_(command), buffer_(queue_->lend_buffer()) {}

Exchange::~Exchange() {
    queue_->take_back(std::move(buffer_));
}

void Exchange::attempt(Step step) {
    try {
        step(shared_from_this());
    } catch (const Refusal& refusal) {
        complete(refusal.status, refusal.result);
    }
}

void Exchange::expect_data(std::uint64_t size) {
    host_memory_ = command_.host_memory(size);
}

void Exchange::fetch_data(Step next) {
    auto on_fetched = [self = shared_from_this(), next](const uvrdma::Error& error) {
        if (error) {
            self->end_connection(error);
        } else if (self->queue_->host().is_open()) {
            self->attempt(next);
        }
    };
    queue_->host().read(host_memory_, uvrdma::borrow(data()), std::move(on_fetched));
}

void Exchange::complete_with_data() {
    const auto completion = make_completion(Status::success, 0);
    queue_->host().write_and_notify(host_memory_, uvrdma::borrow(data()), completion, keep_until_sent());
}

void Exchange::complete(Status status, std::uint64_t result) {
    const auto completion = make_completion(status, result);
    queue_->host().send(completion, keep_until_sent());
}

void Exchange::complete_after_flush() {
    disk().flush([self = shared_from_this()](bool is_durable) {
        self->complete(is_durable ? Status::success : Status::write_fault);
    });
}

std::array<std::byte, 16> Exchange::make_completion(Status status, std::uint64_t result) const {
    return Completion{result, queue_->head(), queue_->id(), command_.id(), status}.to_bytes();
}

// A host that takes no completions therefore gets no further commands run, and cannot make them pile up.
uvrdma::Completion Exchange::keep_until_sent() {
    return [self = shared_from_this()](const uvrdma::Error& error) {
        if (error) self->end_connection(error);
    };
}

// Most errors have ended the connection already. After the others, the host would wait for its completion in vain.
void Exchange::end_connection(const uvrdma::Error& error) const {
    if (!queue_->host().is_open()) return;
    log_line(error.message());
    queue_->host().abort();
}

} // namespace nvme
