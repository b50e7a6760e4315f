#include "support/rig.hpp"

#include <thread>

using namespace test;

TEST_CASE_FIXTURE(Rig, "a callback runs once, from the loop, never inside the call, and may be move-only") {
    const auto [server, client] = connect();
    std::string memory(10, '.');
    const Region region = server_session->expose(memory, Access::read_write);
    std::vector<int> calls(5);
    const auto counter = [&](std::size_t index) {
        return [&, own = std::make_unique<std::size_t>(index)](const Error&, auto&&...) { ++calls[*own]; };
    };
    client.send("x", counter(0));
    client.write(region.key(server), "x", counter(1));
    client.read(region.key(server), counter(2));
    client.flush(counter(3));
    client.write(RemoteKey(), "too long", counter(4));
    CHECK(calls == std::vector<int>(5, 0));
    client.close();
    await(client.closed);
    CHECK(calls == std::vector<int>(5, 1));
}

TEST_CASE_FIXTURE(Rig, "a callback may replace itself") {
    const Pair pair = connect();
    std::vector<std::string> seen;
    pair.server.recv([&, name = std::string(100, 'a')](Buffer first) {
        pair.server.recv([&](Buffer later) { seen.push_back("second " + std::string(later.text())); });
        seen.push_back(name.substr(0, 1) + " " + std::string(first.text())); // its captures are still there
    });
    for (const char* text : {"1", "2", "3"}) pair.client.send(text);
    run_until([&] { return seen.size() == 3; });
    CHECK(seen == std::vector<std::string>{"a 1", "second 2", "second 3"});
}

TEST_CASE_FIXTURE(Rig, "any callback may destroy its session") {
    const Listener listener = listen();
    const Pair pair = connect(listener);
    int calls = 0;
    const auto destroyer = [&](std::unique_ptr<Session>& session) {
        return [&, name = std::string(100, 'a')](auto&&...) {
            session.reset();
            calls += name.size() == 100 ? 1 : 100;
        };
    };
    const auto dial_again = [&](const std::string& address, Callback<void(const Error&, Endpoint)> done) {
        client_session->connect(address, std::move(done), client_options);
    };
    SUBCASE("recv") {
        pair.server.recv(destroyer(server_session));
        for (int index = 0; index < 10; ++index) pair.client.send("x");
    }
    SUBCASE("send") {
        for (int index = 0; index < 10; ++index) pair.client.send("x", destroyer(client_session));
    }
    SUBCASE("on_close") {
        pair.server.on_close(destroyer(server_session));
        pair.client.close();
    }
    SUBCASE("connect") {
        dial_again(listener.address(), destroyer(client_session));
    }
    SUBCASE("a failed connect") {
        dial_again("nonsense", destroyer(client_session));
    }
    SUBCASE("listen") {
        const Listener other = server_session->listen(setting().host + ":0", destroyer(server_session), server_options);
        for (int index = 0; index < 3; ++index) dial_again(other.address(), [](const Error&, const Endpoint&) {});
    }
    SUBCASE("on_request") {
        listener.on_request(destroyer(server_session));
        for (int index = 0; index < 3; ++index) dial_again(listener.address(), [](const Error&, const Endpoint&) {});
    }
    SUBCASE("on_log") {
        drop_clients_secret();
        server_session->on_log(destroyer(server_session));
        client_options.protocol = Protocol::plain;
        dial_again(listener.address(), [](const Error&, const Endpoint&) {});
    }
    SUBCASE("Session::close") {
        server_session->close(destroyer(server_session));
    }
    run_until([&] { return calls > 0; });
    run_for(20ms);
    CHECK(calls == 1);
}

TEST_CASE_FIXTURE(Rig, "an Error that escapes an endpoint's callback aborts that endpoint with it") {
    const Listener listener = listen();
    const Pair bystander = connect(listener);
    const auto [server, client] = connect(listener);
    SUBCASE("recv") {
        server.recv([](Buffer message) { RemoteKey::from_bytes(message); });
        client.send("no key");
    }
    SUBCASE("send") {
        server.send("x", [](const Error&) { RemoteKey::from_bytes({}); });
    }
    check_error(await(server.closed), std::errc::invalid_argument, {"not a remote key"});
    client.collect();
    CHECK(await(client.closed));
    check_works(bystander);
}

TEST_CASE("moving a Callback never runs a move that can throw") {
    struct Fragile {
        explicit Fragile(int& its_copies) : copies(&its_copies) {}
        Fragile(const Fragile& other) : copies(other.copies) { ++*copies; } // as that of a captured const string
        int operator()() const { return *copies; }
        int* copies;
    };
    int copies = 0;
    Callback<int()> first = Fragile(copies);
    copies = 0;
    Callback<int()> second = std::move(first);
    CHECK(second() == 0);
}
