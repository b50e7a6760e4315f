#pragma once

#include "queue.hpp"

namespace nvme {

class Exchange;
using ExchangePtr = std::shared_ptr<Exchange>;

/// One running command, from its arrival until its completion has left. The callbacks of its steps own it, and it holds
/// one of its queue's buffers meanwhile.
class Exchange : public std::enable_shared_from_this<Exchange> {
public:
    /// A part of the work on a command. It may throw a Refusal, as long as it has not completed the command.
    using Step = void (*)(const ExchangePtr&);

    Exchange(std::shared_ptr<Queue> queue, const Command& command);
    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;
    ~Exchange();

    const Command& command() const { return command_; }
    Queue& queue() const { return *queue_; }
    Disk& disk() const { return queue_->subsystem().disk; }

    /// Runs `step`, and answers a Refusal.
    void attempt(Step step);

    /// Says that the command moves `size` bytes. Throws a Refusal if the host has not offered just that many.
    void expect_data(std::uint64_t size);
    /// This side's memory for those bytes. It holds old data until it is filled.
    std::span<std::byte> data() { return buffer_.bytes().first(host_memory_.size()); }
    /// Fills `data` from the host's memory, and then attempts `next`.
    void fetch_data(Step next);

    /// Writes `data` to the host's memory, and reports success.
    void complete_with_data();
    void complete(Status status = Status::success, std::uint64_t result = 0);
    /// Reports success once all finished writes are durable.
    void complete_after_flush();

private:
    std::array<std::byte, 16> make_completion(Status status, std::uint64_t result) const;
    /// A callback for the last operation, which keeps this exchange until that is done.
    uvrdma::Completion keep_until_sent();
    void end_connection(const uvrdma::Error& error) const;

    std::shared_ptr<Queue> queue_;
    Command command_;
    uvrdma::Buffer buffer_;
    uvrdma::RemoteKey host_memory_;
};

} // namespace nvme
