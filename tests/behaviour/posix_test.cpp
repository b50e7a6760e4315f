// How a session gets on with its process: forks, signals, threads and descriptors.

#include "support/descriptor_hog.hpp"
#include "support/process.hpp"
#include "support/rig.hpp"

#include <csignal>
#include <fcntl.h>
#include <thread>

using namespace test;

namespace {

/// The parent's open RDMA devices are of no use to a forked child.
Pair connect_after_fork(Rig& rig) {
    rig.host = "127.0.0.1";
    rig.server_options.transport = rig.client_options.transport = setting().request_for(Transport::software);
    return rig.connect();
}

} // namespace

TEST_CASE("any other exception terminates") {
    CHECK(signal_that_ends([] {
              Rig rig;
              const Pair pair = connect_after_fork(rig);
              pair.client.send("x", [](const Error&) { throw std::runtime_error("escapes"); });
              try {
                  rig.run_for(10s);
              } catch (...) { // it must not come through libuv's frames
              }
          }) == SIGABRT);
}

#ifndef NDEBUG
TEST_CASE("a debug build asserts that calls come from the loop's thread") {
    CHECK(signal_that_ends([] {
              Rig rig;
              const Pair pair = connect_after_fork(rig);
              std::thread([&] { pair.client.send("x"); }).join();
          }) == SIGABRT);
}
#endif

TEST_CASE_FIXTURE(Rig, "a session starts no thread of its own, and leaks no descriptor to a child") {
    uv_work_t work{};
    uv_queue_work(
        &loop, &work, [](uv_work_t*) {}, nullptr); // libuv's pool is not ours
    uv_run(&loop, UV_RUN_DEFAULT);
    const std::size_t threads = status_of("Threads");
    const std::set<int> before = open_descriptors();
    check_works(connect());
    CHECK(status_of("Threads") == threads);
    const std::set<int> after = open_descriptors();
    CHECK(after.size() > before.size());
    for (const int descriptor : after) {
        if (!before.contains(descriptor)) CHECK((fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0);
    }
}

TEST_CASE_FIXTURE(Rig, "with SIGPIPE at its default, writing to a vanished peer is an error and no signal") {
    const auto previous = std::signal(SIGPIPE, SIG_DFL);
    const auto [server, client] = connect();
    server_session.reset();
    // Each of these posts at once, before the loop can learn of the reset.
    std::vector<Outcome> writes(20);
    for (const Outcome& write : writes) {
        client.write(RemoteKey(0, 1, MiB), pattern(MiB), write.completion());
        uv_sleep(1);
    }
    CHECK(await(client.closed));
    CHECK(await(writes.back()));
    static_cast<void>(std::signal(SIGPIPE, previous));
}

TEST_CASE_FIXTURE(Rig, "uv_spawn in mid-transfer harms neither parent nor child") {
    const Pair pair = connect();
    std::string memory(MiB, '.');
    const Region region = server_session->expose(memory, Access::read_write);
    std::size_t intact = 0;
    pair.server.recv([&](Buffer message) { intact += is_pattern(message, intact) ? 1 : 0; });

    for (std::size_t round = 0; round < 3; ++round) {
        pair.client.write(region.key(pair.server), pattern(MiB, round));
        for (std::size_t index = 0; index < 10; ++index) {
            pair.client.send(pattern(index % 2 == 0 ? 300 * KiB : 100, 10 * round + index));
        }
        run_until([&] { return intact > 10 * round; });

        std::array<std::string, 3> words{"/bin/sh", "-c", "ls -l /proc/$$/fd/ | grep -q infiniband && exit 1; exit 42"};
        std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
        std::int64_t status = -1;
        uv_process_t child{};
        child.data = &status;
        uv_process_options_t options{};
        options.file = arguments[0];
        options.args = arguments.data();
        options.exit_cb = [](uv_process_t* own, std::int64_t code, int) {
            *static_cast<std::int64_t*>(own->data) = code;
        };
        REQUIRE(uv_spawn(&loop, &child, &options) == 0);
        run_until([&] { return status >= 0 && intact == 10 * (round + 1); });
        CHECK(status == 42);
        CHECK(is_pattern(bytes_of(memory), round));
        fill_pattern(std::as_writable_bytes(std::span(memory)), 99); // a copy-on-write here would cut the device off
        uv_close(reinterpret_cast<uv_handle_t*>(&child), nullptr);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
}

TEST_CASE_FIXTURE(Rig, "out of descriptors, connect says so, and a listener neither spins nor dies") {
    drop_secret(); // the sample takes none
    std::string log;
    server_session->on_log([&](std::string_view line) { log += line; });
    const Listener listener = listen();
    Child caller(on_transport(setting().client, "sample_app/reconnect_client", {listener.address()}));
    int turns = 0;
    {
        const DescriptorHog hog;
        check_error(dial(listener.address()).error, std::errc::too_many_files_open, {"ulimit -n"});
        run_until([&] { return contains(log, "open files"); });
        run_within([&] { return ++turns == 0; }, 200ms);
    }
    CHECK(turns < 100);
    run_until([&] { return !accepted.empty(); });
    check_works(connect(listener));
}
