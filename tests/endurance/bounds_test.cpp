// The bounds that only the size of the heap, or a crowd, can show.

#include "support/process.hpp"
#include "support/subscriber.hpp"

#include <algorithm>
#include <csignal>

using namespace test;

TEST_CASE_FIXTURE(Rig, "a stream's write takes little more than its size, however small the peer's messages are") {
    server_options.max_message_size = 1;
    const Pair pair = connect();
    const std::string data = pattern(setting().scaled(512 * KiB, 32 * KiB));
    std::string received;
    received.reserve(data.size());
    const std::size_t before = heap_in_use();
    Stream(pair.client).write(data);
    std::size_t peak = heap_in_use();
    Stream(pair.server).read_start([&](const Error&, Buffer piece) { received += piece.text(); });
    run_until([&] {
        peak = std::max(peak, heap_in_use());
        return received.size() == data.size();
    });
    CHECK((received == data));
    MESSAGE("heap for a write of ", data.size() / KiB, " KiB: ", (peak - before) / KiB, " KiB");
    CHECK(peak < before + data.size() + 8 * MiB); // both sides, with the receiver's largest window
}

TEST_CASE_FIXTURE(Rig, "a group whose sender runs ahead of its callbacks holds little") {
    const Group group =
        client_session->join(own_group(), {.network_interface = host, .send_only = true, .max_queued_bytes = MiB});
    const Outcome joined;
    group.on_join(joined.completion());
    CHECK_SUCCESS(await(joined));
    const std::string message(500, 'x');
    const std::size_t before = heap_in_use();
    std::size_t refused = 0;
    for (int turn = 0; turn < 50; ++turn) {
        for (int count = 0; count < 4000; ++count) group.send(message, [&](const Error& error) { refused += !!error; });
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    CHECK(refused > 0);
    CHECK(heap_in_use() < before + 4 * MiB);
}

TEST_CASE_FIXTURE(Rig, "a server that runs out of memory ends the connections that need it, and serves on") {
    std::vector<std::string> command = on_transport(setting().server, "tests/peer", {"serve", host + ":0", "echo"});
    command.insert(command.begin(), {"prlimit", "--as=" + std::to_string(128 * MiB), "--core=0"});
    Child server(command);
    const std::string address = await_line(server, "listening on ");
    Side& first = connected.emplace_back(dial(address).endpoint);

    // Each leaves its echo unread, so that the server must keep it. The small ones use up the last crumbs.
    const std::string data(16 * MiB, 'x');
    std::vector<Endpoint> hoarders;
    std::size_t failures = 0;
    for (std::size_t size = data.size(); size >= 32 * KiB; size /= 2) {
        for (int count = 0; count < 10; ++count) {
            const Endpoint client = hoarders.emplace_back(dial(address).endpoint);
            const Outcome taken;
            client.send(borrow(std::span(data).first(size)), [](const Error&) {});
            client.flush(taken.completion());
            failures += !!await(taken);
        }
    }
    for (int count = 0; count < 300; ++count) hoarders.push_back(dial(address).endpoint);
    REQUIRE_MESSAGE(!server.status(), server.output());
    CHECK(failures > 0);

    for (const Endpoint& client : hoarders) client.abort();
    run_for(500ms);
    first.collect();
    first.send(pattern(MiB));
    await_messages(first, 1);
    CHECK_SUCCESS(dial(address).error);
}

TEST_CASE_FIXTURE(Rig, "closing a session with a crowd of endpoints is spread over turns of the loop") {
    allow_most_descriptors();
    const std::size_t count = setting().scaled(3000, 600);
    Child server(on_transport(setting().server, "tests/peer", {"serve", host + ":0", "echo"}));
    const std::string address = await_line(server, "listening on ");
    std::size_t ends = 0;
    for (std::size_t index = 0; index < count; ++index) {
        const Dialled dialled = dial(address);
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        dialled.endpoint.on_close([&](const Error&) { ++ends; });
    }
    // So that every end is ready at once.
    server.signal(SIGKILL);
    while (!server.status()) uv_sleep(10);
    client_session->close();

    std::size_t most_in_a_turn = 0;
    while (ends < count) {
        const std::size_t before = ends;
        uv_run(&loop, UV_RUN_ONCE);
        most_in_a_turn = std::max(most_in_a_turn, ends - before);
    }
    CHECK(most_in_a_turn <= 512);
}
