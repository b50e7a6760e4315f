#include "support/rig.hpp"

#include <set>
#include <unordered_set>

using namespace test;

TEST_CASE_FIXTURE(Rig, "a client connects to a listener on port 0, and both know their addresses") {
    const Listener listener = listen();
    CHECK(listener.port() != 0);
    CHECK(listener.address() == setting().host + ":" + std::to_string(listener.port()));
    const auto [server, client] = connect(listener);
    CHECK(client.peer_address() == listener.address());
    CHECK(server.local_address() == listener.address());
    CHECK(server.peer_address() == client.local_address());
    CHECK(server.transport() == setting().server);
    CHECK(client.transport() == setting().client);
    CHECK(client.device().empty() == (setting().client == Transport::software));
    CHECK(client.fallback_reason().empty() == (client_options.transport != Transport::automatic));
    CHECK(server.shares_memory() == setting().shares_memory);
    CHECK(client.shares_memory() == setting().shares_memory);
    check_works({server, client});
}

TEST_CASE_FIXTURE(Rig, "IPv6 works") {
    const Listener listener = server_session->listen(
        "[" + setting().host6 + "]:0", [this](const Endpoint& peer) { accepted.emplace_back(peer); }, server_options);
    const Pair pair = connect(listener);
    CHECK(pair.client.peer_address() == "[" + setting().host6 + "]:" + std::to_string(listener.port()));
    check_works(pair);
}

TEST_CASE_FIXTURE(Rig, "a wildcard listener serves IPv4 and IPv6 on one port") {
    const Listener listener = server_session->listen(
        ":0", [this](const Endpoint& peer) { accepted.emplace_back(peer); }, server_options);
    const std::string port = ":" + std::to_string(listener.port());
    CHECK(listener.address() == port);
    CHECK_SUCCESS(dial(setting().host + port).error);
    CHECK_SUCCESS(dial("[" + setting().host6 + "]" + port).error);
    run_until([&] { return accepted.size() == 2; });
}

TEST_CASE_FIXTURE(Rig, "a host name is looked up") {
    server_options.transport = client_options.transport = Transport::automatic;
    const Listener listener = server_session->listen(
        "localhost:0", [](const Endpoint&) {}, server_options);
    const Dialled dialled = dial("LocalHost:" + std::to_string(listener.port()));
    CHECK_SUCCESS(dialled.error);
    CHECK(dialled.endpoint.transport() == Transport::software);
    CHECK(contains(dialled.endpoint.fallback_reason(), "loopback"));
}

TEST_CASE_FIXTURE(Rig, "the source address, traffic class and ACK timeout are accepted") {
    const Listener taken = listen(); // only to find a free port
    taken.close();
    client_options.source_address = taken.address();
    server_options.traffic_class = client_options.traffic_class = 0x68;
    server_options.ack_timeout = client_options.ack_timeout = 500ms;
    const Pair pair = connect();
    CHECK(pair.server.peer_address() == taken.address());
    check_works(pair);
}

TEST_CASE_FIXTURE(Rig, "a client whose source address is the one that it calls does not connect to itself") {
    const Listener taken = listen(); // only to find a free port
    taken.close();
    client_options.source_address = taken.address();
    const Error error = dial(taken.address()).error;
    // With a secret, an adapter first calls from another port, and finds nobody there.
    if (client_options.transport == Transport::verbs && !setting().secret) {
        check_error(error, std::errc::address_in_use, {"the port to call from is the one that is called"});
    } else {
        check_error(error, std::errc::connection_refused, {"nobody listens"});
    }
}

TEST_CASE_FIXTURE(Rig, "private data travels both ways, whole") {
    client_options.private_data = pattern(31) + '\0';
    server_options.private_data = "welcome";
    const auto [server, client] = connect();
    CHECK(server.private_data() == client_options.private_data);
    CHECK(client.private_data() == "welcome");
}

TEST_CASE_FIXTURE(Rig, "a request may be answered later, and only the first answer counts") {
    std::vector<Request> requests;
    const Listener listener = listen();
    listener.on_request([&](const Request& request) { requests.push_back(request); });
    std::optional<Dialled> result;
    client_options.private_data = "let me in";
    client_session->connect(
        listener.address(),
        [&](const Error& error, const Endpoint& server) {
            result = {error, server};
        },
        client_options);
    run_until([&] { return !requests.empty(); });
    run_for(20ms);
    CHECK(!result);
    CHECK(requests[0].private_data() == "let me in");
    check_error(thrown_by([&] { requests[0].accept(pattern(33)); }), std::errc::message_size, {"32 bytes"});
    requests[0].accept("come in");
    requests[0].reject("too late");
    run_until([&] { return result && !accepted.empty(); });
    CHECK_SUCCESS(result->error);
    CHECK(result->endpoint.private_data() == "come in");
    CHECK(requests[0].peer_address() == result->endpoint.local_address());
}

TEST_CASE_FIXTURE(Rig, "a server may speak first") {
    const Listener listener = server_session->listen(
        setting().host + ":0", [](const Endpoint& peer) { peer.send("banner"); }, server_options);
    Side& client = connected.emplace_back(dial(listener.address()).endpoint);
    client.collect();
    await_messages(client, 1);
    CHECK(client.messages[0] == "banner");
}

TEST_CASE_FIXTURE(Rig, "an attempt can be cancelled at any stage") {
    std::vector<Request> requests;
    const Listener listener = listen();
    listener.on_request([&](const Request& request) { requests.push_back(request); });
    for (const int turns : {0, 1, 2, 3, 4, -1}) {
        for (const std::string& address : {listener.address(), "localhost:" + std::to_string(listener.port())}) {
            if (turns != 0 && address != listener.address()) continue;
            const Outcome outcome;
            const std::size_t before = requests.size();
            const Attempt attempt = client_session->connect(
                address, [done = outcome.completion()](const Error& error, const Endpoint&) mutable { done(error); },
                client_options);
            for (int turn = 0; turn < turns; ++turn) uv_run(&loop, UV_RUN_NOWAIT);
            if (turns < 0) run_until([&] { return requests.size() > before; });
            attempt.cancel();
            CHECK(outcome.calls() == 0);
            check_error(await(outcome), std::errc::operation_canceled, {address});
            attempt.cancel();
            // On iWARP, a cancelled client holds a thread of the pool until it is answered, and this server needs
            // the same pool to answer.
            run_for(20ms);
            for (const Request& request : requests) request.accept();
        }
    }
    listener.on_request({});
    run_for(50ms);
    CHECK(accepted.empty());
    check_works(connect(listener));
}

TEST_CASE_FIXTURE(Rig, "a closed listener leaves its endpoints alone, and its port can be used again at once") {
    const Listener first = listen();
    const Pair old_pair = connect(first);
    first.close();
    first.close();
    check_error(dial(first.address()).error, std::errc::connection_refused);
    const Listener second = server_session->listen(
        first.address(), [this](const Endpoint& peer) { accepted.emplace_back(peer); }, server_options);
    check_works(connect(second));
    check_works(old_pair);
}

TEST_CASE("a connection that does not fit the receive budget is rejected with the cause") {
    Rig rig;
    rig.server_session = std::make_unique<Session>(&rig.loop, with_test_secret({.receive_budget = 64 * KiB}));
    rig.client_options.transport = setting().client; // shared memory would take a part of it
    const Listener listener = rig.listen();
    const Pair first = rig.connect(listener);
    rig.connect(listener);
    check_error(rig.dial(listener.address()).error, Errc::rejected, {listener.address(), "receive_budget"});
    first.client.close();
    CHECK_SUCCESS(rig.await(first.server.closed));
    rig.check_works(rig.connect(listener));
}

TEST_CASE_FIXTURE(Rig, "giving up on a listener that has not answered does not block the loop") {
    server_options.timeout = 8s;
    const Listener listener = listen();
    std::optional<Request> waiting;
    listener.on_request([&](const Request& request) { waiting = request; });
    const Outcome connecting;
    const Attempt attempt = client_session->connect(
        listener.address(),
        [done = connecting.completion()](const Error& error, const Endpoint&) mutable { done(error); }, client_options);
    run_until([&] { return waiting.has_value(); });
    run_for(50ms);

    // Had the loop waited for siw's own timeout, the listener's shorter one would be due, and would log.
    std::string log;
    server_session->on_log([&](std::string_view line) { log += line; });
    attempt.cancel();
    check_error(await(connecting), std::errc::operation_canceled);
    run_for(50ms);
    CHECK(log.empty());
}

TEST_CASE_FIXTURE(Rig, "an endpoint can key a map") {
    const Pair pair = connect();
    const std::vector<Endpoint> handles{pair.server, pair.client, pair.server, Endpoint()};
    const std::set<Endpoint> ordered(handles.begin(), handles.end());
    const std::unordered_set<Endpoint> hashed(handles.begin(), handles.end());
    CHECK(ordered.size() == 3);
    CHECK(hashed.size() == 3);
    pair.client.close();
    CHECK_SUCCESS(await(pair.client.closed));
    CHECK(ordered.contains(pair.client));
    CHECK(hashed.contains(pair.client));
}

TEST_CASE_FIXTURE(Rig, "a client that is accepted with a callback goes there, and not to the listener or a share") {
    const Listener listener = listen();
    Session other(&loop, with_test_secret());
    other.share(listener, [](const Endpoint&) { FAIL_CHECK("a share got a client"); });
    std::vector<std::string> arrived;
    listener.on_request([&](const Request& request) {
        request.accept("welcome", [&, name = request.private_data()](const Error& error, const Endpoint& client) {
            CHECK_SUCCESS(error);
            CHECK(client.private_data() == name);
            arrived.push_back(name);
        });
    });
    for (const char* name : {"one", "two", "three"}) {
        client_options.private_data = name;
        CHECK(dial(listener.address()).endpoint.private_data() == "welcome");
    }
    run_until([&] { return arrived.size() == 3; });
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(Rig, "the callback of accept runs once, from the loop, for a client that does not get in") {
    const Listener listener = listen();
    std::optional<Request> waiting;
    listener.on_request([&](const Request& request) { waiting = request; });
    client_session->connect(
        listener.address(), [](const Error&, const Endpoint&) {}, client_options);
    run_until([&] { return waiting.has_value(); });
    const Request request = waiting.value(); // NOLINT(bugprone-unchecked-optional-access)
    const Outcome outcome;
    const auto accept = [&] {
        request.accept("", [done = outcome.completion()](const Error& error, const Endpoint& client) mutable {
            CHECK(client == Endpoint());
            done(error);
        });
    };
    SUBCASE("it was answered before") {
        request.reject();
        accept();
    }
    SUBCASE("the listener has closed") {
        listener.close();
        accept();
    }
    SUBCASE("the session closes during the handshake") {
        accept();
        server_session->close();
    }
    CHECK(outcome.calls() == 0);
    check_error(await(outcome), Errc::closed);
    run_for(20ms);
    CHECK(outcome.calls() == 1);
}
