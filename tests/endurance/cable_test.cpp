// It changes the network, so it must be root, in the lab or in a network namespace of its own.

#include "support/cable.hpp"
#include "support/own_process.hpp"
#include "support/traffic.hpp"

#include <algorithm>

using namespace test;

TEST_CASE_FIXTURE(WatchfulRig, "a link that silently drops everything ends its connections within keep_alive_timeout") {
    if (!in_own_process()) return;
    std::string device;
    if (setting().is_lab()) device = setting().is_roce() ? "rxe" : "siw";
    const Cable cable({.near_device = device, .far_device = device});
    host = Cable::far;
    client_options.source_address = Cable::near;
    const Listener listener = listen();
    const Pair idle = connect(listener);
    check_works(idle);

    const Pair held_back = connect(listener);
    const Outcome waiting;
    held_back.client.send(pattern(MiB), waiting.completion());

    TwoWayTraffic traffic(*this, connect(listener));
    Cable::cut();
    const auto began = std::chrono::steady_clock::now();
    const std::array<const Side*, 6> sides{&accepted[0],  &accepted[1],  &accepted[2],
                                           &connected[0], &connected[1], &connected[2]};
    run_until([&] { return std::ranges::all_of(sides, [](const Side* side) { return side->closed.calls() == 1; }); },
              stated_time);
    MESSAGE("all had ended after ", (std::chrono::steady_clock::now() - began) / 1ms, " ms");
    traffic.await_failure(1s);
    for (const Side* side : sides) check_error(side->closed.error(), std::errc::timed_out, {"stopped answering"});
    CHECK(await(waiting));
}
