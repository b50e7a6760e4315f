// What a peer or a caller can make grow is bounded, and comes back.

#include "support/subscriber.hpp"

#include <algorithm>

using namespace test;

namespace {

constexpr std::size_t first_window = 32 * KiB;

/// A rig whose budget holds the first windows of four connections.
struct SmallBudgetRig : Rig {
    SmallBudgetRig() : Rig({.receive_budget = 4 * first_window}) {}

    /// Connects, sends `message` and closes. Gives the error of a refusal.
    Error visit(const Listener& listener, const std::string& message) {
        const Dialled dialled = dial(listener.address());
        if (dialled.error) return dialled.error;
        Side& client = connected.emplace_back(dialled.endpoint);
        client.send(message);
        client.close();
        CHECK_SUCCESS(await(client.closed));
        run_for(5ms); // the server may hear of the end a little later
        return {};
    }
};

/// Sends `count` messages of 1 KiB.
void send_burst(const Endpoint& sender, std::size_t count) {
    for (; count > 0; --count) sender.send(std::string(KiB, 'x'));
}

} // namespace

TEST_CASE_FIXTURE(SmallBudgetRig, "a connection whose peer has gone keeps its unread messages, and not its window") {
    const Listener listener = listen();
    for (int count = 0; count < 12; ++count) REQUIRE_EQ(visit(listener, "bye").message(), "");
    REQUIRE(accepted.size() == 12);
    for (Side& server : accepted) {
        server.collect();
        CHECK_SUCCESS(await(server.closed));
        CHECK(server.messages == std::vector<std::string>{"bye"});
    }
}

TEST_CASE_FIXTURE(SmallBudgetRig, "the unread messages of peers that have gone count against the budget until read") {
    const Listener listener = listen();
    Error refusal;
    for (int count = 0; count < 40 && !refusal; ++count) refusal = visit(listener, pattern(4000));
    check_error(refusal, Errc::rejected, {"receive_budget"});
    CHECK(accepted.size() > 4);
    for (Side& server : accepted) {
        server.collect();
        await_messages(server, 1);
    }
    CHECK_SUCCESS(visit(listener, "room again"));
}

TEST_CASE_FIXTURE(Rig, "a window that has grown goes back to its first size while the connection is idle") {
    const Pair pair = connect();
    pair.server.recv([](Buffer) {});
    const auto drain = [&](std::uint64_t total) {
        pair.server.resume();
        run_until([&] { return pair.server.counters().messages_received == total; });
    };
    // How much of a burst gets out to a paused receiver.
    const auto room = [&](std::uint64_t at_least) {
        const std::uint64_t before = pair.client.counters().messages_sent;
        pair.server.pause();
        send_burst(pair.client, 64);
        run_until([&] { return pair.client.counters().messages_sent >= before + at_least; });
        run_for(100ms);
        const std::uint64_t sent = pair.client.counters().messages_sent - before;
        drain(before + 64);
        return sent * KiB;
    };
    send_burst(pair.client, 1000);
    drain(1000);
    CHECK(room(40) > first_window);

    // The simulation checks the time. A loaded machine may need longer.
    std::size_t later = SIZE_MAX;
    for (int tries = 0; tries < 4 && later > first_window; ++tries) {
        run_for(1500ms);
        later = room(1);
    }
    CHECK(later <= first_window);

    send_burst(pair.client, 1000);
    drain(pair.server.counters().messages_received + 1000);
    CHECK(room(40) > first_window);
}

TEST_CASE_FIXTURE(Rig, "flushes have a limit, which a full queue does not use up") {
    client_options.max_queued_bytes = 4 * KiB;
    const Pair pair = connect();
    pair.server.collect();
    pair.client.send(pattern(8 * KiB));
    const std::vector<Outcome> flushes(1025);
    for (const Outcome& flush : flushes) pair.client.flush(flush.completion());
    check_error(await(flushes.back()), std::errc::no_buffer_space, {"1024 flushes", "max_queued_bytes"});
    CHECK_SUCCESS(await(flushes[1023]));
    check_works(pair);
}

TEST_CASE_FIXTURE(Rig, "a group's sends count against max_queued_bytes until their callbacks have run") {
    drop_secret();
    const Group group =
        client_session->join(own_group(), {.network_interface = host, .send_only = true, .max_queued_bytes = 32 * KiB});
    const Outcome joined;
    group.on_join(joined.completion());
    CHECK_SUCCESS(await(joined));

    const std::vector<Outcome> sends(100);
    for (const Outcome& send : sends) group.send(pattern(500), send.completion());
    run_until([&] { return std::ranges::all_of(sends, [](const Outcome& send) { return send.calls() == 1; }); });
    CHECK_SUCCESS(sends.front().error());
    check_error(sends.back().error(), std::errc::no_buffer_space, {"max_queued_bytes"});

    const Outcome later;
    group.send("room again", later.completion());
    CHECK_SUCCESS(await(later));
}
