// What a connection holds follows its load, and the receive budget is never exceeded.

#include "support/rig.hpp"

#include <algorithm>

using namespace test;

namespace {

constexpr std::size_t first_window = 32 * KiB;

/// Both sessions have a budget of so many first windows. That leaves no room for shared memory.
template <std::size_t Windows> struct BudgetRig : Rig {
    static constexpr std::size_t budget = Windows * first_window;

    BudgetRig() : Rig({.receive_budget = budget}) { client_options.transport = setting().client; }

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

    std::uint64_t used() const { return server_session->counters().receive_budget_used; }
};

/// Sends `count` messages of 1 KiB.
void send_burst(const Endpoint& sender, std::size_t count) {
    for (; count > 0; --count) sender.send(std::string(KiB, 'x'));
}

/// The windows, rings and locked memory of both sides.
std::uint64_t held_by(const Rig& rig) {
    std::uint64_t held = 0;
    for (const Session* session : {rig.server_session.get(), rig.client_session.get()}) {
        held += session->counters().receive_budget_used + session->counters().registered_bytes;
    }
    return held;
}

} // namespace

TEST_CASE_FIXTURE(Rig, "after a burst, a trickle keeps only as much memory as it needs itself") {
    std::size_t size = 0;
    SUBCASE("of small messages") {
        size = 2 * KiB;
    }
    SUBCASE("of messages that are larger than the first window") {
        size = 40 * KiB;
    }
    SUBCASE("of messages that an adapter fetches") {
        size = 64 * KiB;
    }
    const Pair pair = connect();
    pair.server.recv([](Buffer) {});
    const auto await_delivery = [&] {
        const Outcome flushed;
        pair.client.flush(flushed.completion());
        CHECK_SUCCESS(await(flushed));
    };
    const std::uint64_t at_most = held_by(*this) + 32 * KiB + 7 * size;
    send_burst(pair.client, setting().scaled(8000, 1000));
    pair.client.send(pattern(3 * MiB));
    await_delivery();
    CHECK(held_by(*this) > at_most);

    int modest_in_a_row = 0;
    for (int step = 0; step < 80 && modest_in_a_row < 4; ++step) {
        pair.client.send(pattern(size));
        await_delivery();
        modest_in_a_row = held_by(*this) <= at_most ? modest_in_a_row + 1 : 0;
        run_for(300ms);
    }
    CHECK_MESSAGE(modest_in_a_row == 4, held_by(*this), " bytes are held, and not ", at_most);
}

TEST_CASE_FIXTURE(Rig, "a large message that waits for its receiver holds little, and counts as a stall") {
    const Pair pair = connect();
    const std::uint64_t at_rest = held_by(*this);
    pair.client.send(pattern(9 * MiB)); // more than may be on offer at once
    run_until([&] { return pair.client.counters().credit_stalls > 0; });
    run_for(100ms);
    CHECK(held_by(*this) <= at_rest + 64 * KiB);
    pair.server.collect();
    await_messages(pair.server, 1);
}

TEST_CASE_FIXTURE(BudgetRig<16>, "a window that has grown gives way to newcomers, although it is busy") {
    const Listener listener = listen();
    const Pair busy = connect(listener);
    busy.server.recv([&](Buffer) {
        CHECK(used() <= budget);
        send_burst(busy.client, 1);
    });
    send_burst(busy.client, 500);
    // On a link with small queues, only a receiver that lags makes its sender wait for window.
    poll_until([&] {
        busy.server.pause();
        run_for(50ms);
        busy.server.resume();
        return used() > first_window;
    });
    CHECK(used() <= first_window + budget / 4);

    Session newcomers(&loop, with_test_secret());
    std::size_t open = 1;
    poll_until([&] {
        const auto result = std::make_shared<std::optional<Error>>();
        newcomers.connect(
            listener.address(), [result](const Error& error, const Endpoint&) { *result = error; }, client_options);
        run_until([&] { return result->has_value(); });
        if (!**result) ++open;
        return open == 16;
    });
    CHECK(used() == budget);
    CHECK(busy.client.is_open());
}

TEST_CASE_FIXTURE(BudgetRig<4>, "a large message that is unread at the end takes the rest of the budget, and no more") {
    const Listener listener = listen();
    const Pair pair = connect(listener);
    const std::string message = pattern(3 * MiB);
    // It begins within one round trip, and needs many. Once begun, it has its full memory, and goes on during a pause.
    check_works(pair);
    pair.server.messages.clear();
    pair.client.send(message);
    bool has_begun = false;
    pair.server.flush([&](const Error&) {
        pair.server.pause();
        has_begun = true;
    });
    run_until([&] { return has_begun; });
    REQUIRE(pair.server.messages.empty());
    pair.client.close();
    CHECK_SUCCESS(await(pair.client.closed));
    run_until([&] { return used() > 2 * first_window; });
    CHECK(used() == budget);
    check_error(dial(listener.address()).error, Errc::rejected, {"receive_budget"});

    pair.server.resume();
    CHECK_SUCCESS(await(pair.server.closed));
    CHECK((pair.server.messages == std::vector{message}));
    CHECK(used() == 0);
}

TEST_CASE_FIXTURE(BudgetRig<4>, "a connection whose peer has gone keeps its unread messages, and not its window") {
    const Listener listener = listen();
    for (int count = 0; count < 12; ++count) REQUIRE_EQ(visit(listener, "bye").message(), "");
    REQUIRE(accepted.size() == 12);
    for (Side& server : accepted) {
        server.collect();
        CHECK_SUCCESS(await(server.closed));
        CHECK(server.messages == std::vector<std::string>{"bye"});
    }
}

TEST_CASE_FIXTURE(BudgetRig<4>, "the unread messages of peers that have gone count against the budget until read") {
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
