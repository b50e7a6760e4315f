#pragma once

#include "support/rig.hpp"

// Tells a loop that polls from one that sleeps, without a clock.
namespace test {

constexpr std::chrono::hours longer_than_any_test{24};

inline bool would_sleep(const Rig& rig) {
    return uv_backend_timeout(&rig.loop) != 0;
}

/// Whether the loop refuses to sleep for many more turns than any leftover work takes.
inline bool stays_awake(Rig& rig) {
    for (int turn = 0; turn < 300; ++turn) {
        uv_run(&rig.loop, UV_RUN_NOWAIT);
        if (would_sleep(rig)) return false;
    }
    return true;
}

inline void await_sleep(Rig& rig) {
    rig.run_until([&] { return would_sleep(rig); });
}

} // namespace test
