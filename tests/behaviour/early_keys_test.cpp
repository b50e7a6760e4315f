// Keys that travel in the private data, and so are made before there is an endpoint.

#include "support/rig.hpp"

#include <uvrdma/coro.hpp>

using namespace test;

namespace {

std::string as_private_data(const RemoteKey& key) {
    const auto bytes = key.to_bytes();
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Some devices pad private data.
RemoteKey key_from(const Endpoint& peer) {
    return RemoteKey::from_bytes(bytes_of(peer.private_data()).first(24));
}

struct EarlyKeysRig : Rig {
    Attempt start_connecting(const Listener& listener, Callback<std::string(const KeySource&)> make_private_data) {
        result.reset();
        const auto done = [this](const Error& error, const Endpoint& server) { result = {error, server}; };
        return client_session->connect(listener.address(), done, client_options, std::move(make_private_data));
    }

    const Dialled& await_result() {
        run_until([this] { return result.has_value(); });
        return result.value(); // NOLINT(bugprone-unchecked-optional-access)
    }

    std::string read_through_private_data(const Endpoint& peer) {
        const Outcome read;
        peer.read(key_from(peer), read.read_completion());
        CHECK_SUCCESS(await(read));
        return read.data();
    }

    std::string servers_memory = "the server's";
    std::string clients_memory = "the client's";
    Region servers = server_session->expose(servers_memory, Access::read);
    Region clients = client_session->expose(clients_memory, Access::read);
    std::optional<Dialled> result;
};

coro::Task<> connect_with_key(EarlyKeysRig& rig, std::string address) {
    const auto make_private_data = [&rig](const KeySource& source) { return as_private_data(rig.clients.key(source)); };
    co_await coro::connect(*rig.client_session, address, rig.client_options, make_private_data);
}

} // namespace

TEST_CASE_FIXTURE(EarlyKeysRig, "keys in the private data work both ways") {
    SUBCASE("framed") {}
    SUBCASE("plain") {
        drop_secret();
        servers = server_session->expose(servers_memory, Access::read);
        clients = client_session->expose(clients_memory, Access::read);
        server_options.protocol = client_options.protocol = Protocol::plain;
    }
    client_options.private_data = "replaced";
    const Listener listener = listen();
    listener.on_request([&](const Request& request) { request.accept(as_private_data(servers.key(request))); });
    int calls = 0;
    start_connecting(listener, [&](const KeySource& source) {
        ++calls;
        return as_private_data(clients.key(source));
    });
    CHECK(calls == 0);
    REQUIRE_MESSAGE(!await_result().error, await_result().error);
    const Endpoint client = await_result().endpoint;
    client.send("first"); // on iWARP, a server's operations wait for this
    run_until([&] { return !accepted.empty(); });
    CHECK(read_through_private_data(client) == servers_memory);
    CHECK(read_through_private_data(accepted.front()) == clients_memory);
    CHECK(key_from(client) == servers.key(accepted.front()));
    CHECK(calls == 1);
}

TEST_CASE_FIXTURE(EarlyKeysRig, "a client that was given a key stays with the listener's own session") {
    const Listener listener = listen();
    Session other(&loop, with_test_secret());
    other.share(listener, [](const Endpoint&) { FAIL_CHECK("a share got a client"); });
    listener.on_request([&](const Request& request) { request.accept(as_private_data(servers.key(request))); });
    for (int count = 0; count < 3; ++count)
        CHECK(read_through_private_data(connect(listener).client) == servers_memory);
}

TEST_CASE_FIXTURE(EarlyKeysRig, "an early key is refused for another session, and for a client that was answered") {
    const Listener listener = listen();
    listener.on_request([&](const Request& request) {
        check_error(thrown_by([&] { clients.key(request); }), std::errc::invalid_argument, {"another session"});
        request.accept();
        check_error(thrown_by([&] { servers.key(request); }), Errc::closed, {"answered"});
    });
    start_connecting(listener, [&](const KeySource& source) {
        check_error(thrown_by([&] { servers.key(source); }), std::errc::invalid_argument, {"another session"});
        return std::string();
    });
    CHECK_SUCCESS(await_result().error);
}

TEST_CASE_FIXTURE(EarlyKeysRig,
                  "what goes wrong while the private data is made ends the connect, and nobody is asked") {
    const Listener listener = listen();
    listener.on_request([](const Request&) { FAIL_CHECK("the listener was asked"); });
    start_connecting(listener, [](const KeySource&) -> std::string { throw Error(std::errc::bad_message, "no keys"); });
    check_error(await_result().error, std::errc::bad_message, {"connect to", "no keys"});

    start_connecting(listener, [](const KeySource&) { return std::string(33, 'x'); });
    check_error(await_result().error, std::errc::message_size, {"private data"});

    Attempt attempt;
    attempt = start_connecting(listener, [&](const KeySource&) {
        attempt.cancel();
        return std::string();
    });
    check_error(await_result().error, std::errc::operation_canceled);

    start_connecting(listener, [&](const KeySource&) {
        client_session.reset();
        return std::string();
    });
    run_until([&] { return !client_session; });
    run_for(20ms);
    CHECK_FALSE(result.has_value());
}

TEST_CASE_FIXTURE(EarlyKeysRig, "a coroutine connects with a key in the private data") {
    const auto task = connect_with_key(*this, listen().address());
    run_until([&] { return task.is_done() && !accepted.empty(); });
    CHECK_SUCCESS(task.error());
    CHECK(read_through_private_data(accepted.front()) == clients_memory);
}
