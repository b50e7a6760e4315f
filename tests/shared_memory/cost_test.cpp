// What a connection in shared memory takes of the host.

#include "shared_memory/local_rig.hpp"
#include "support/own_process.hpp"
#include "support/polling.hpp"
#include "support/process.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>

using namespace test;

namespace {

/// From now on, `calls` get one verdict, and all others the other.
void filter_system_calls(const std::vector<std::uint32_t>& calls, std::uint32_t verdict, std::uint32_t for_others) {
    std::vector<sock_filter> rules{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const std::uint32_t call : calls) {
        rules.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
        rules.push_back(BPF_STMT(BPF_RET | BPF_K, verdict));
    }
    rules.push_back(BPF_STMT(BPF_RET | BPF_K, for_others));
    const sock_fprog filter{static_cast<unsigned short>(rules.size()), rules.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
        std::abort();
    }
}

/// From now on, any system call but libuv's poll, the clock and the exit ends the process with SIGSYS.
void forbid_system_calls() {
    std::vector<std::uint32_t> allowed{SYS_epoll_pwait, SYS_clock_gettime, SYS_exit_group};
#ifdef SYS_epoll_wait
    allowed.push_back(SYS_epoll_wait);
#endif
    filter_system_calls(allowed, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

/// Ends the process. Both endpoints are in one session, so that neither depends on the other getting a processor.
void bounce_without_system_calls(std::chrono::microseconds busy_poll) {
    constexpr std::size_t warm_up = 10'000;
    constexpr std::size_t total = 1'000'000;
    LocalRig rig({.busy_poll = busy_poll});
    rig.client_session.swap(rig.server_session);
    const Listener listener = rig.listen();
    rig.client_session.swap(rig.server_session);
    const Pair pair = rig.connect(listener);
    std::size_t round_trips = 0;
    pair.server.recv([&](Buffer message) { pair.server.send(std::move(message)); });
    pair.client.recv([&](Buffer message) {
        ++round_trips;
        pair.client.send(std::move(message));
    });
    pair.client.send(pattern(64));
    while (round_trips < warm_up) uv_run(&rig.loop, UV_RUN_ONCE);

    forbid_system_calls();
    std::size_t polls = 0;
    while (round_trips < total) {
        uv_run(&rig.loop, UV_RUN_ONCE);
        ++polls;
    }
    if (polls > total / 10) __builtin_trap();
    _exit(0);
}

void transfer_16_mib_each_way(LocalRig& rig, const Pair& pair) {
    for (Side* side : {&pair.server, &pair.client}) {
        side->messages.clear();
        side->collect();
        side->send(pattern(16 * MiB));
    }
    for (Side* side : {&pair.server, &pair.client}) {
        rig.await_messages(*side, 1);
        CHECK(is_pattern(bytes_of(side->messages.front()), 1));
    }
}

} // namespace

TEST_CASE("a polling pair makes no system call for a message, and a sleeping one does") {
    CHECK(signal_that_ends([] { bounce_without_system_calls(longer_than_any_test); }) == 0);
    CHECK(signal_that_ends([] {
              LocalRig rig;
              const Pair pair = rig.connect();
              await_sleep(rig);
              forbid_system_calls();
              pair.client.send("wake up");
              _exit(0);
          }) == SIGSYS);
}

TEST_CASE("rings grow and shrink in a sandbox that forbids the locking of memory") {
    CHECK(signal_that_ends([] {
              filter_system_calls({SYS_mlock, SYS_munlock}, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
              LocalRig rig;
              transfer_16_mib_each_way(rig, rig.connect());
              rig.poll_until([] { return bytes_in_pages(mapped_rings().at(0)) == 16 * KiB; });
          }) == 0);
}

TEST_CASE("a daemon gives back what has grown before it took its sessions over") {
    if (!in_own_process()) return;
    LocalRig rig;
    const Pair pair = rig.connect();
    const std::uint64_t at_rest = rig.server_session->counters().receive_budget_used;
    transfer_16_mib_each_way(rig, pair);
    become_daemon(rig.loop);
    CHECK(rig.server_session->counters().receive_budget_used > at_rest);
    rig.poll_until([&] {
        return rig.server_session->counters().receive_budget_used == at_rest &&
               bytes_in_pages(mapped_rings().at(0)) == 16 * KiB;
    });
    rig.check_works(pair);
}

TEST_CASE("an idle pair is not woken for 2 s") {
    LocalRig rig({.keep_alive_timeout = 4s});
    const Listener listener = rig.listen();
    const Pair pair = rig.connect(listener);
    REQUIRE(pair.client.shares_memory());
    listener.close(); // its timer is not the pair's
    transfer_16_mib_each_way(rig, pair);
    rig.run_for(3s); // the growth goes back

    uv_run(&rig.loop, UV_RUN_NOWAIT);
    CHECK_MESSAGE(uv_backend_timeout(&rig.loop) == -1, "no timer is set");
    pollfd events{uv_backend_fd(&rig.loop), POLLIN, 0};
    CHECK(poll(&events, 1, 2000) == 0);
    rig.check_works(pair);
}

TEST_CASE_FIXTURE(LocalRig, "five seconds after a 16 MiB transfer, the rings hold at most 32 KiB of pages") {
    const Pair pair = connect();
    const std::span<std::byte> rings = mapped_rings().at(0);
    transfer_16_mib_each_way(*this, pair);
    CHECK(bytes_in_pages(rings) > MiB);
    run_for(5s);
    MESSAGE("pages of an idle connection: ", bytes_in_pages(rings), " bytes");
    CHECK(bytes_in_pages(rings) <= 32 * KiB);

    // Small messages do not keep a ring large.
    transfer_16_mib_each_way(*this, pair);
    pair.server.recv([&](Buffer message) { pair.server.send(std::move(message)); });
    pair.client.recv([&](Buffer message) { pair.client.send(std::move(message)); });
    pair.client.send("to and fro");
    run_for(5s);
    CHECK(bytes_in_pages(rings) <= 32 * KiB);
    CHECK(pair.client.is_open());
}

TEST_CASE_FIXTURE(LocalRig, "10,000 connections share memory at once") {
    constexpr std::size_t count = 10'000;
    allow_most_descriptors();
    Child server(peer_command("serve", host + ":0", "echo"));
    const std::string address = await_line(server, "listening on ");
    const std::size_t before = status_of("VmRSS", server.id());
    for (std::size_t index = 0; index < count; ++index) call(address).collect();
    for (Side& side : connected) {
        REQUIRE_MESSAGE(side.shares_memory(), side.fallback_reason());
        side.send(pattern(1000));
        await_messages(side, 1);
    }
    CHECK(mapped_rings(server.id()).size() == count);
    const std::size_t each = (status_of("VmRSS", server.id()) - before) * KiB / count;
    MESSAGE("resident memory for each connection, with both of its rings: ", each, " bytes");
    CHECK(each <= 32 * KiB);
    for (const Side& side : connected) side.close();
    await_no_traces(server.id());
}
