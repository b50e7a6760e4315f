#pragma once

#include "endpoint/operation.hpp"
#include "loop/handles.hpp"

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
        if (kind == Kind::fence) has_open_fence_ = false;
    }

    void note_graceful_close() {
        messages_ = UINT64_MAX;
        writes_ = UINT64_MAX;
    }

    bool cover_messages(std::uint64_t count) const { return count <= messages_; }
    bool cover_writes(std::uint64_t count) const { return count <= writes_; }

    /// A peer must not keep a program from ending, by silence or by messages that get answers. So the wait is short,
    /// and begins again only if no message has come since the last fence.
    void await_fence(Loop& loop, std::uint64_t messages_received, Callback<void()> on_overdue) {
        constexpr std::chrono::seconds patience{1};
        if (!timer_ || messages_received == received_before_fence_) {
            timer_ = std::make_unique<Timer>(loop, std::move(on_overdue));
            timer_->start(patience);
        }
        received_before_fence_ = messages_received;
        has_open_fence_ = true;
    }
    void stop_waiting() { timer_.reset(); }
    bool has_open_fence() const { return has_open_fence_; }
    bool are_overdue() const { return timer_ && !timer_->is_running(); }

private:
    std::unique_ptr<Timer> timer_;
    std::uint64_t messages_ = 0;
    std::uint64_t writes_ = 0;
    std::uint64_t received_before_fence_ = 0;
    bool has_open_fence_ = false;
};

} // namespace uvrdma::detail
