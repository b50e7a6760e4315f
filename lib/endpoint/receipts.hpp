#pragma once

#include "endpoint/transfers.hpp"

namespace uvrdma::detail {

/// Counts the messages and writes that the peer is known to have.
class Receipts {
public:
    Receipts(Transfers& transfers, const Traffic& traffic) : transfers_(transfers), traffic_(traffic) {}

    /// The answer to a read, an atomic, a flush or a fence comes behind the writes that were started before it.
    void note_finished(const Operation& operation) {
        using Kind = Operation::Kind;
        const Kind kind = operation.kind;
        if (kind != Kind::read && kind != Kind::atomic && kind != Kind::flush && kind != Kind::fence) return;
        writes_ = std::max(writes_, operation.writes_before);
        messages_ = std::max(messages_, operation.messages_before);
    }

    void note_graceful_close() {
        messages_ = UINT64_MAX;
        writes_ = UINT64_MAX;
    }

    bool cover_writes() const { return transfers_.writes_added() <= writes_; }
    bool cover_all() const { return cover_writes() && messages_sent() <= messages_; }
    /// The number of messages and writes so far.
    std::uint64_t work_count() const { return messages_sent() + transfers_.writes_added(); }

    /// Starts a fence, whose answer is the receipt for all of them. Only the framed protocol has one.
    void ask_peer() {
        auto fence = std::make_unique<Operation>(Operation::Kind::fence);
        fence->writes_before = transfers_.writes_added();
        fence->messages_before = messages_sent();
        transfers_.add(std::move(fence));
    }

private:
    std::uint64_t messages_sent() const { return traffic_.counters().messages_sent; }

    Transfers& transfers_;
    const Traffic& traffic_;
    std::uint64_t messages_ = 0;
    std::uint64_t writes_ = 0;
};

} // namespace uvrdma::detail
