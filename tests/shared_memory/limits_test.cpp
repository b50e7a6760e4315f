// Shared memory under the kernel's limits. This needs a real root, and no sanitizer.

#include "shared_memory/local_rig.hpp"
#include "support/crowd.hpp"
#include "support/own_process.hpp"
#include "support/process.hpp"

#include <sys/mman.h>

using namespace test;

TEST_CASE("after mlockall, the rings hold no more than the budgets count") {
    const auto variant = in_own_process({"before connecting", "after connecting", "under load"});
    if (!variant) return;
    const auto lock_all_if = [&](const char* moment) {
        if (*variant == moment) REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    };
    constexpr std::size_t count = 20;
    LocalRig rig;
    const auto check_at_rest = [&] {
        const std::uint64_t counted = rig.server_session->counters().receive_budget_used +
                                      rig.client_session->counters().receive_budget_used - 2 * count * 32 * KiB;
        std::size_t held = 0;
        for (const std::span<std::byte> rings : mapped_rings()) held += bytes_in_pages(rings);
        return counted == count * 16 * KiB && held == 2 * counted; // this process has both views of each file
    };

    lock_all_if("before connecting");
    const Listener listener = rig.listen();
    for (std::size_t index = 0; index < count; ++index) REQUIRE(rig.connect(listener).client.shares_memory());
    lock_all_if("after connecting");
    CHECK(check_at_rest());

    for (Side& server : rig.accepted) server.collect();
    for (Side& client : rig.connected) client.send(pattern(512 * KiB));
    for (const Side& server : rig.accepted) rig.await_messages(server, 1);
    lock_all_if("under load");
    CHECK_FALSE(check_at_rest());
    rig.poll_until(check_at_rest);
    CHECK(status_of("VmLck") > 0);
}

TEST_CASE_FIXTURE(LocalRig, "under a limit on address space, rings take a quarter, and large messages still fit") {
    constexpr std::size_t limit = 256 * MiB;
    Child server(peer_command("serve", host + ":0", "echo", {"prlimit", "--as=" + std::to_string(limit)}));
    connect_many(*this, await_line(server, "listening on "), 200);
    const std::size_t sharing = mapped_rings(server.id()).size();
    CHECK(sharing >= 16);
    CHECK(sharing * 2 * MiB <= limit / 4);
    CHECK_MESSAGE(contains(connected.back().fallback_reason(), "ulimit -v"), connected.back().fallback_reason());
    for (Side* client : {&connected.front(), &connected.back()}) {
        client->collect();
        client->send(pattern(48 * MiB));
        await_messages(*client, 1);
    }
}
