// How calls and answers share an endpoint's queue with its operations, and when handlers start.

#include "support/calls_rig.hpp"

#include <cerrno>

using namespace test;

namespace {

struct SharedQueueRig : CallsRig {
    SharedQueueRig() {
        server_options.max_queued_bytes = client_options.max_queued_bytes = 64 * KiB;
        open();
    }

    /// Fills the queue of `calls` with writes, so that a last one is refused.
    static void have_write_refused(const Calls& calls, const RemoteKey& key, const Outcome& refused) {
        calls.endpoint().write(key, pattern(64 * KiB));
        calls.endpoint().write(key, pattern(64 * KiB));
        calls.endpoint().write(key, "refused", refused.completion());
    }

    std::string memory = std::string(MiB, '.');
};

/// A server whose client has a loop of its own, so that the client can act while a handler blocks.
struct BusyServerRig : CallsRig {
    Calls add_client() {
        const std::size_t index = accepted.size();
        Endpoint endpoint;
        remote.client_session->connect(
            listener.address(), [&](const Error&, const Endpoint& peer) { endpoint = peer; }, client_options);
        poll_until([&] {
            remote.run_for(1ms);
            return endpoint.is_open() && accepted.size() > index;
        });
        Calls(accepted.back()).serve([this](const Call& call) { handle(call); });
        return Calls(endpoint);
    }

    /// Lets the clients send, and the network carry it, while the server's loop stands still.
    void block() { remote.run_for(setting().is_lab() ? 500ms : 100ms); }

    static void ignore(const Error& /*error*/, Buffer /*reply*/) {}

    Rig remote;
    const Listener listener = listen();
    std::function<void(const Call&)> handle;
};

} // namespace

TEST_CASE_FIXTURE(SharedQueueRig, "a call behind a refused write fails, and is never sent") {
    const Region region = server_session->expose(memory, Access::write);
    const Outcome refused;
    have_write_refused(client, region.key(server.endpoint()), refused);
    check_error(await(call("commit")), std::errc::no_buffer_space, {"overtake"});
    check_error(refused.error(), std::errc::no_buffer_space);
    call("later");
    CHECK(await_call(0).request().text() == "later");
}

TEST_CASE_FIXTURE(SharedQueueRig, "a reply behind a refused write goes out as a failure") {
    const Region region = client_session->expose(memory, Access::write);
    const Outcome replied = call("fetch");
    const Outcome failed = call("fetch");
    await_call(1);
    const Outcome refused;
    have_write_refused(server, region.key(client.endpoint()), refused);
    asked[0].reply("it is there");
    asked[1].fail(std::errc::no_such_file_or_directory, "no such page");
    check_error(await(replied), std::errc::no_buffer_space, {"the peer says"});
    check_error(await(failed), std::errc::no_such_file_or_directory);
    check_calls_work();
}

TEST_CASE_FIXTURE(SharedQueueRig, "each call and each reply sees the writes before it, while others wait for a slot") {
    constexpr std::uint32_t count = 256;
    constexpr std::size_t size = MiB / count;
    std::string mirror(MiB, '.');
    const Region log = server_session->expose(memory, Access::write);
    const Region copy = client_session->expose(mirror, Access::write);
    const std::string record(size, 'r');
    client_options.max_queued_bytes = MiB;
    server_options.max_queued_bytes = MiB;
    open();
    server.serve([&](const Call& commit) {
        const std::size_t offset = commit.method() * size;
        server.endpoint().write(copy.key(client.endpoint()).slice(offset, size), memory.substr(offset, size));
        commit.reply();
    });
    std::uint32_t whole = 0;
    std::uint32_t ended = 0;
    for (std::uint32_t index = 0; index < count; ++index) {
        client.endpoint().write(log.key(server.endpoint()).slice(index * size, size), borrow(record), [](auto&) {});
        client.call(index, "commit", [&, index](const Error& error, Buffer) {
            whole += !error && index == ended && mirror.substr(index * size, size) == record;
            ++ended;
        });
    }
    run_until([&] { return ended == count; });
    CHECK(whole == count);
}

TEST_CASE_FIXTURE(SharedQueueRig, "calls and replies leave the whole queue to operations") {
    const Region region = server_session->expose(memory, Access::write);
    std::vector<Outcome> outcomes(20);
    for (Outcome& outcome : outcomes) outcome = call(pattern(100 * KiB));
    CHECK(client.endpoint().queued_bytes() > MiB);
    client.endpoint().write(region.key(server.endpoint()), pattern(MiB));
    client.endpoint().write(region.key(server.endpoint()), "sent");
    server.serve([](const Call& served) { served.reply(); });
    for (const Outcome& outcome : outcomes) CHECK_SUCCESS(await(outcome));
    check_calls_work();
    CHECK(memory.starts_with("sent"));
}

TEST_CASE_FIXTURE(SharedQueueRig, "a side's calls and its replies arrive in the order in which it gave them") {
    constexpr std::size_t count = 12;
    std::string seen;
    client.serve([&](const Call& served) {
        seen += 'c';
        uv_sleep(2); // so that what follows has to wait
        served.reply();
    });
    for (std::size_t index = 0; index < count; ++index) client.call(7, {}, [&](const Error&, Buffer) { seen += 'r'; });
    await_call(count - 1);
    std::string given;
    for (std::size_t index = 0; index < count; ++index) {
        server.call(7, {}, [](const Error&, Buffer) {});
        asked[index].reply(pattern(index % 3 == 0 ? 200 * KiB : 10));
        given += "cr";
    }
    run_until([&] { return seen.size() == given.size(); });
    CHECK(seen == given);
}

TEST_CASE_FIXTURE(SharedQueueRig, "a graceful close sends every reply that was given, and every call with a slot") {
    std::vector<Outcome> outcomes(30);
    for (Outcome& outcome : outcomes) outcome = call({});
    await_call(outcomes.size() - 1);
    std::size_t served = 0;
    client.serve([&](const Call&) { ++served; });
    for (const Call& waiting : asked) {
        waiting.reply(pattern(100 * KiB));
        server.call(7, pattern(20 * KiB), [](const Error&, Buffer) {});
    }
    SUBCASE("of the calls") {
        server.close();
    }
    SUBCASE("of the session") {
        server_session->close();
    }
    CHECK_SUCCESS(await(connected.back().closed));
    CHECK(served == outcomes.size());
    for (const Outcome& outcome : outcomes) CHECK((outcome.data() == pattern(100 * KiB)));
}

#ifndef _WIN32
TEST_CASE_FIXTURE(CallsRig, "every errno value of a handler arrives unchanged") {
    open();
    server.serve([](const Call& served) { served.fail(static_cast<std::errc>(served.method()), {}); });
    const std::vector<Outcome> outcomes(200);
    for (std::uint32_t number = 0; number < outcomes.size(); ++number) {
        client.call(number, {}, outcomes[number].read_completion());
    }
    check_error(await(outcomes[0]), std::errc::io_error); // zero would read as success
    for (std::uint32_t number = 1; number < outcomes.size(); ++number) {
        CHECK(await(outcomes[number]).code().value() == static_cast<int>(number));
    }
    CHECK(contains(outcomes[EDQUOT].error().message(), std::generic_category().message(EDQUOT)));
}
#endif

TEST_CASE_FIXTURE(BusyServerRig, "a handler knows how long its call has waited, and of a cancel that came meanwhile") {
    const Calls first = add_client();
    Calls second = first;
    SUBCASE("on the same connection") {}
    SUBCASE("on another connection") {
        second = add_client();
    }
    std::array<Ticket, 2> tickets;
    std::chrono::milliseconds blocked{};
    int handled = 0;
    handle = [&](const Call& served) {
        ++handled;
        if (handled == 1) {
            const std::uint64_t began_ns = uv_hrtime();
            tickets.at(1 - served.method()).cancel();
            block();
            blocked = std::chrono::milliseconds((uv_hrtime() - began_ns) / 1'000'000);
        } else {
            CHECK(served.is_cancelled());
            CHECK(served.time_left().value_or(2h) <= 1h - blocked + 1ms);
        }
    };
    tickets[0] = first.call(0, {}, ignore, {.timeout = 1h});
    tickets[1] = second.call(1, {}, ignore, {.timeout = 1h});
    block();
    run_until([&] { return handled == 2; });
}

TEST_CASE_FIXTURE(CallsRig, "the time that a request waits in its caller's queue is not left to its handler") {
    const Pair pair = connect();
    client = Calls(pair.client);
    for (int count = 0; count < 20; ++count) call(pattern(MiB)); // these fill the window, and all offers
    call("small", {.timeout = 1h});
    call(pattern(100 * KiB), {.timeout = 1h});
    run_for(200ms);
    server = Calls(pair.server);
    std::vector<std::chrono::milliseconds> times;
    server.serve([&](const Call& served) {
        if (served.time_left()) times.push_back(*served.time_left());
    });
    run_until([&] { return times.size() == 2; });
    for (const std::chrono::milliseconds time : times) CHECK(time < 1h - 150ms);
}

TEST_CASE_FIXTURE(CallsRig, "calls that came before the end are served by a Calls that is made after it") {
    const Listener listener = listen();
    const Pair pair = connect(listener);
    listener.close();
    client = Calls(pair.client);
    for (int count = 0; count < 5; ++count) call({});
    client.close();
    CHECK_SUCCESS(await(pair.client.closed));
    run_until([&] { return !pair.server.is_open(); });
    run_for(20ms); // so that the link has gone too
    int served = 0;
    Calls(pair.server).serve([&](const Call&) { ++served; });
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK(served == 5);
    CHECK(pair.server.closed.calls() == 1);
}

TEST_CASE_FIXTURE(CallsRig, "a loop whose turns are slow runs many handlers in each") {
    open();
    int served = 0;
    server.serve([&](const Call&) {
        uv_sleep(1);
        ++served;
    });
    for (int count = 0; count < 100; ++count) call({});
    run_until([&] { return served > 0; });
    int most_in_a_turn = 0;
    while (served < 100) {
        const int before = served;
        uv_sleep(most_in_a_turn > 1 ? 0 : 30);
        uv_run(&loop, UV_RUN_NOWAIT);
        most_in_a_turn = std::max(most_in_a_turn, served - before);
    }
    CHECK(most_in_a_turn > 1);
}

TEST_CASE_FIXTURE(BusyServerRig, "connections take turns with slow handlers") {
    std::string order;
    handle = [&](const Call& served) {
        order += static_cast<char>(served.method());
        uv_sleep(2);
    };
    const std::array clients{add_client(), add_client(), add_client()};
    for (std::uint32_t index = 0; index < 12; ++index) clients.at(index / 4).call('a' + index / 4, {}, ignore);
    block();
    run_until([&] { return order.size() == 12; });
    const std::string round = order.substr(0, 3);
    CHECK(order == round + round + round + round);
}

TEST_CASE_FIXTURE(BusyServerRig, "the calls of a peer that has failed reach their handler as cancelled") {
    const Calls caller = add_client();
    std::vector<bool> cancelled;
    handle = [&](const Call& served) {
        cancelled.push_back(served.is_cancelled());
        if (cancelled.size() > 1) return;
        caller.abort();
        block();
        asked.push_back(served);
    };
    for (int count = 0; count < 3; ++count) caller.call(7, {}, ignore);
    block();
    CHECK(await(accepted.back().closed));
    CHECK(cancelled.size() == 3);
    CHECK(!cancelled.front());
    CHECK(cancelled.back());
}
