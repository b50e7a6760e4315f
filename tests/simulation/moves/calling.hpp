#pragma once

#include "simulation/side.hpp"

namespace test {

/// Makes calls, cancels them and lets them time out, and checks how each ends.
class Calling {
public:
    Calling(Side& side, const Calls& calls) : side_(side), calls_(calls) {}

    void call();
    /// Makes `count` calls, each from the callback of the last.
    void call_steadily(std::size_t count);
    void cancel();

    bool awaits_callback() const { return !awaited_.empty(); }
    bool awaits_settling() const { return unsettled_ != 0; }
    void check_nothing_is_due() const;

private:
    void start(CallRecord record, CallOptions options, std::size_t calls_to_follow);
    void place_sent_calls();
    void on_done(CallRecord& call, const Error& error, const Buffer& reply);
    void check_answer(const CallRecord& call, const Error& error, const Buffer& reply);
    void check_own_failure(const CallRecord& call, const Error& error);
    void on_settled(CallRecord& call);

    Side& side_;
    const Calls& calls_;
    std::vector<const CallRecord*> awaited_;
    std::size_t unsettled_ = 0;
};

} // namespace test
