// Session::endpoints and Session::counters.

#include "support/rig.hpp"

using namespace test;

TEST_CASE_FIXTURE(Rig, "a session lists the endpoints that it holds, and counts what becomes of them") {
    const Listener listener = listen();
    const Pair closed = connect(listener);
    const Pair aborted = connect(listener);
    const Pair lingering = connect(listener);
    std::optional<Request> held;
    listener.on_request([&](const Request& request) { held = request; });
    const Outcome rejected;
    client_session->connect(
        listener.address(),
        [done = rejected.completion()](const Error& error, const Endpoint&) mutable { done(error); }, client_options);
    run_until([&] { return held.has_value(); });
    CHECK(server_session->endpoints() == std::vector<Endpoint>{closed.server, aborted.server, lingering.server});
    CHECK(client_session->endpoints() == std::vector<Endpoint>{closed.client, aborted.client, lingering.client});
    CHECK(server_session->counters().connections_open == 3);
    CHECK(server_session->counters().receive_budget_used >= 3 * (32 * KiB));

    held->reject();
    closed.client.close();
    aborted.client.abort();
    lingering.client.send(pattern(1000));
    lingering.client.close();
    for (const Outcome& end : {rejected, closed.server.closed, aborted.server.closed}) await(end);
    run_until([&] {
        return client_session->endpoints().empty() && server_session->counters().receive_budget_used < 4 * KiB;
    });
    CHECK(server_session->endpoints() == std::vector<Endpoint>{lingering.server});
    CHECK(server_session->counters().receive_budget_used > 1000);
    lingering.server.collect();
    await(lingering.server.closed);

    const SessionCounters servers = server_session->counters();
    CHECK(servers.connections_open == 0);
    CHECK(servers.connections_accepted == 3);
    CHECK(servers.connections_refused == 1);
    CHECK(servers.connections_failed == 1);
    CHECK(servers.receive_budget_used == 0);
    const SessionCounters clients = client_session->counters();
    CHECK(clients.connections_open + clients.connections_accepted + clients.connections_refused == 0);
    CHECK(clients.connections_failed == 2);
    CHECK(clients.fallbacks == (setting().shares_memory ? 3 : 0));
}

TEST_CASE_FIXTURE(Rig, "a session counts the memory that it has locked") {
    const Pair pair = connect();
    const SessionCounters before = server_session->counters();
    std::string memory(MiB, '.');
    std::optional region = server_session->expose(memory, Access::read);
    region->key(pair.server);
    const SessionCounters during = server_session->counters();
    region.reset();
    if (setting().server == Transport::verbs) {
        CHECK(before.registered_bytes >= pair.server.counters().registered_bytes);
        CHECK(during.registrations == before.registrations + 1);
        CHECK(during.registered_bytes >= before.registered_bytes + MiB);
    } else {
        CHECK(during.registered_bytes + during.registrations == 0);
    }
    CHECK(server_session->counters().registered_bytes == before.registered_bytes);
    CHECK(server_session->counters().registrations == before.registrations);
}

TEST_CASE_FIXTURE(Rig, "a session counts the messages and bytes of its endpoints, also once they have ended") {
    const auto traffic_of = [](const Session& session) {
        const SessionCounters now = session.counters();
        return std::vector{now.messages_sent,  now.bytes_sent,    now.messages_received,
                           now.bytes_received, now.bytes_written, now.bytes_read};
    };
    std::string memory(1000, '.');
    const Region region = server_session->expose(memory, Access::read_write);
    const std::array pairs{connect(), connect()};
    for (const auto& [server, client] : pairs) {
        server.collect();
        client.send("12345");
        client.send(pattern(100'000));
        client.write(region.key(server), pattern(300));
        const Outcome read;
        client.read(region.key(server), read.read_completion());
        await(read);
        await_messages(server, 2);
    }
    const auto check_totals = [&] {
        CHECK(traffic_of(*client_session) == std::vector<std::uint64_t>{4, 200'010, 0, 0, 600, 2000});
        CHECK(traffic_of(*server_session) == std::vector<std::uint64_t>{0, 0, 4, 200'010, 0, 0});
    };
    check_totals();
    pairs[0].client.close();
    await(pairs[0].server.closed);
    check_totals();
    pairs[1].client.abort();
    await(pairs[1].server.closed);
    check_totals();
}
