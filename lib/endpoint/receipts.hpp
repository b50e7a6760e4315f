#pragma once

#include "endpoint/operation.hpp"

namespace uvrdma::detail {

/// Counts the messages and writes that the peer is known to have.
class Receipts {
public:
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

    bool cover_messages(std::uint64_t count) const { return count <= messages_; }
    bool cover_writes(std::uint64_t count) const { return count <= writes_; }

private:
    std::uint64_t messages_ = 0;
    std::uint64_t writes_ = 0;
};

} // namespace uvrdma::detail
