// It changes the network, so it must be root, in the lab or in a network namespace of its own.

#include "support/process.hpp"
#include "support/traffic.hpp"

#include <algorithm>

using namespace test;

namespace {

/// Two interfaces whose traffic really crosses the link between them, although both are this host's.
class Cable {
public:
    static constexpr const char* near = "203.0.113.1";
    static constexpr const char* far = "203.0.113.2";

    Cable() {
        REQUIRE_MESSAGE(shell("ip route show default").empty(), "this test needs a network of its own");
        shell(R"(set -e
            ip link set lo up
            ip link add cable1 address 02:00:00:00:00:01 type veth peer name cable2 address 02:00:00:00:00:02
            ip rule add pref 100 lookup local
            ip rule delete pref 0
            for end in 1 2; do
                echo 1 >/proc/sys/net/ipv4/conf/cable$end/accept_local
                ip address add 203.0.113.$end/32 dev cable$end
                ip link set cable$end up
            done
            for end in 1 2; do
                other=203.0.113.$((3 - end))
                ip route add $other dev cable$end table 10$end
                ip rule add pref 20 from 203.0.113.$end to $other iif lo lookup 10$end
                ip rule add pref 20 from 203.0.113.$end to $other oif cable$end lookup 10$end # RoCE checks the way back
                ip neighbour add $other dev cable$end lladdr 02:00:00:00:00:0$((3 - end))
            done)");
        if (!setting().is_lab()) return;
        const std::string type = setting().is_roce() ? "rxe" : "siw";
        shell("for end in 1 2; do rdma link add end$end type " + type + " netdev cable$end; done");
    }

    /// From now on each end drops every packet that arrives, and no error comes back.
    static void cut() { shell("for end in 1 2; do ip rule add pref 10 iif cable$end blackhole; done"); }
};

} // namespace

TEST_CASE_FIXTURE(WatchfulRig, "a link that silently drops everything ends its connections within keep_alive_timeout") {
    const Cable cable;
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
