#pragma once

#include "loop/handles.hpp"

namespace uvrdma::detail {

/// The time for which an unreferenced endpoint still holds the loop while its finished work is on its way. The program
/// may exit afterwards, and an adapter then drops that work, as a socket does not.
///
/// A peer must not keep a program from ending, by silence or by messages that get answers. So the time is short, and
/// begins again only by `renew`, or for work that follows as long a time without any.
class Grace {
public:
    /// `work_count` is the number of messages and writes so far.
    void note_work(Loop& loop, std::uint64_t work_count, Callback<void()> on_over) {
        if (work_count != work_count_) {
            const std::chrono::milliseconds now = loop.now();
            if (now - last_work_ >= length) renew();
            work_count_ = work_count;
            last_work_ = now;
        }
        if (timer_) return;
        timer_ = std::make_unique<Timer>(loop, std::move(on_over));
        timer_->start(length);
    }

    /// Gives the next work the whole time.
    void renew() { timer_.reset(); }
    bool is_over() const { return timer_ && !timer_->is_running(); }

private:
    static constexpr std::chrono::seconds length{1};

    std::unique_ptr<Timer> timer_;
    std::uint64_t work_count_ = 0;
    std::chrono::milliseconds last_work_{};
};

} // namespace uvrdma::detail
