#include "devices/lab.hpp"

#include <algorithm>

using namespace test;

TEST_CASE("a slow loop does not take peers for dead whose answers it has had no turn to read") {
    LabRig rig({.keep_alive_timeout = 4s});
    rig.host = roce.host;
    const Listener listener = rig.listen();
    for (int count = 0; count < 250; ++count) rig.connect(listener); // a turn reads the events of 64
    // Each turn of the loop is one check.
    for (int turn = 0; turn < 8; ++turn) {
        uv_sleep(700);
        uv_run(&rig.loop, UV_RUN_NOWAIT);
    }
    CHECK(std::ranges::count_if(rig.connected, [](const Side& side) { return side.is_open(); }) == 250);
}
