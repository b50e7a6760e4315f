#pragma once

#include "simulation/side.hpp"

#include <map>

namespace test {

/// Checks the peer's calls as they reach the handler, takes its time over some, and answers them in any order.
class Serving {
public:
    explicit Serving(Side& side) : side_(side) {}

    void on_call(Call call);
    void answer_any();
    /// Also those that are still to come.
    void answer_all();
    void drop_all() { kept_.clear(); }

private:
    void check_cancellation(const Call& call, const CallRecord& record) const;
    void check_time_left(const Call& call, const CallRecord& record) const;
    void take_time();
    void on_cancel(CallRecord& record);
    void answer(CallRecord& record);

    Side& side_;
    std::map<std::uint32_t, Call> kept_;           ///< By their index.
    std::optional<std::uint64_t> looks_when_slow_; ///< The count of looks when a handler last took long.
    bool answers_at_once_ = false;
};

} // namespace test
