#include "support/subscriber.hpp"

#include <csignal>

#include <uvrdma/calls.hpp>

using namespace test;

namespace {

Child start_server(const std::string& name) {
    return Child(on_transport(setting().server, "sample_app/" + name, {setting().host + ":0"}));
}

Child start_client(const std::string& name, const std::vector<std::string>& arguments) {
    return Child(on_transport(setting().client, "sample_app/" + name, arguments));
}

} // namespace

TEST_CASE_FIXTURE(Rig, "the echo pair echoes, and the server ends cleanly on Ctrl-C") {
    drop_secret(); // the sample takes none
    Child server = start_server("echo_server");
    const std::string address = await_line(server, "listening on ");
    Child client = start_client("echo_client", {address, "one two"});
    CHECK(await(client) == 0);
    CHECK(client.output() == "echo over " + std::string(to_string(setting().client)) + ": one two\n");

    Side connected_at_the_end(dial(address).endpoint);
    connected_at_the_end.collect();
    connected_at_the_end.send("the server has its endpoint once this returns");
    await_messages(connected_at_the_end, 1);
    server.signal(SIGINT);
    await(server);
#ifndef _WIN32 // where a signal to another process can only kill it
    CHECK(server.status() == 0);
    CHECK_SUCCESS(await(connected_at_the_end.closed));
#endif

    Child late = start_client("echo_client", {address, "anyone?"});
    CHECK(await(late) == 1);
    CHECK(contains(late.output(), address));
}

TEST_CASE_FIXTURE(Rig, "the memory pair verifies a send, a read and a write") {
    Child server = start_server("memory_server");
    std::string name = "memory_client";
    SUBCASE("in C++") {}
    SUBCASE("in C") {
        name = "c_client";
    }
    Child client = start_client(name, {await_line(server, "listening on ")});
    CHECK(await(client) == 0);
    INFO(client.output());
    CHECK(contains(client.output(), "connected over " + std::string(to_string(setting().client))));
    for (const char* line : {"send verified", "read verified", "write verified"})
        CHECK(contains(client.output(), line));
    CHECK(contains(server.output(), "write verified"));
}

TEST_CASE_FIXTURE(Rig, "the README's program writes and reads its own memory") {
    Child hello(on_transport(setting().server, "sample_app/hello", {host}));
    CHECK(await(hello) == 0);
    CHECK(hello.output() == "hello, world (over " + std::string(to_string(setting().server)) + ")\n");
}

TEST_CASE_FIXTURE(Rig, "a sample with no arguments shows its usage") {
    for (const std::string name : {"echo_server", "echo_client", "memory_server", "memory_client"}) {
        Child sample = start_client(name, {});
        CHECK(await(sample) == 1);
        CHECK(sample.output().starts_with("usage: " + name));
    }
}

TEST_CASE_FIXTURE(Rig, "the coroutine client talks to the echo server") {
    Child server = start_server("echo_server");
    Child client = start_client("coro_client", {await_line(server, "listening on "), "awaited"});
    CHECK(await(client) == 0);
    CHECK(client.output() == "awaited\n");
    Child lost = start_client("coro_client", {"no port", "x"});
    CHECK(await(lost) == 1);
    CHECK(contains(lost.output(), "bad address"));
}

TEST_CASE_FIXTURE(Rig, "the multicast sample publishes and subscribes") {
    const Transport transport = setting().is_roce() ? Transport::verbs : Transport::software;
    Child subscriber(on_transport(transport, "sample_app/multicast", {own_group(1), host}));
    CHECK(await_line(subscriber, "joined over ") == to_string(transport));
    Child publisher(on_transport(transport, "sample_app/multicast", {own_group(1), host, "news"}));
    CHECK(await(publisher) == 0);
    CHECK(await_line(subscriber, " says ") == "news");
}

TEST_CASE_FIXTURE(Rig, "the key-value sample gets what was put, and reads a torn value again") {
    drop_secret(); // the sample takes none
    Child server = start_server("key_value");
    const std::string address = await_line(server, "listening on ");
    const auto call = [&](const std::vector<std::string>& arguments) {
        Child client = start_client("key_value", arguments);
        const int status = await(client);
        return std::to_string(status) + " " + client.output();
    };
    CHECK(call({address, "colour"}) == "1 no such key\n");
    CHECK(call({address, "colour", "red"}) == "0 ");
    CHECK(call({address, "colour", "green"}) == "0 ");
    CHECK(call({address, "colour"}) == "0 green\n");

    // A copy of the table, caught in the middle of a change.
    const Calls reader(dial(address).endpoint);
    const Outcome key;
    reader.call(1, {}, key.read_completion());
    REQUIRE_FALSE(await(key));
    const Outcome copy;
    reader.endpoint().read(RemoteKey::from_bytes(bytes_of(key.data())), copy.read_completion());
    await(copy);
    std::string table = copy.data();
    char& changing = table.at(table.find("green"));
    changing = 'r';
    const Region region = server_session->expose(table, Access::read);
    const auto give_key = [&](const Endpoint& peer) {
        Calls(peer).serve([peer, &region](const Call& asked) { asked.reply(region.key(peer).to_bytes()); });
    };
    const Listener listener = server_session->listen(host + ":0", give_key, server_options);
    Child client = start_client("key_value", {listener.address(), "colour"});
    await_line(client, "torn");
    changing = 'g';
    CHECK(await(client) == 0);
    CHECK(client.output().ends_with("\ngreen\n"));
}

TEST_CASE_FIXTURE(Rig, "the cache sample answers each of its client's calls by itself") {
    Child server = start_server("cache_server");
    const std::string address = await_line(server, "listening on ");
    Child client = start_client("cache_client", {address, "colour=green", "size", "colour"});
    CHECK(await(client) == 0);
    CHECK(client.line_after("colour=green: ") == "stored");
    CHECK(client.line_after("size: ") == "call of method 2 on " + address + ": the peer says: no such key");
    CHECK(client.output().ends_with("\ncolour: green\n"));
}

TEST_CASE_FIXTURE(Rig, "the echo server that was ported from TCP returns a stream whole") {
    drop_secret(); // the sample takes none
    Child server(on_transport(setting().server, "sample_app/stream_echo", {host}));
    const Stream stream(dial(host + ":" + await_line(server, "listening on port ")).endpoint);
    const std::string data = pattern(setting().scaled(5 * MiB, MiB));
    std::string echo;
    Error end;
    stream.read_start([&](const Error& error, Buffer piece) {
        echo += piece.text();
        end = error;
    });
    stream.write(data);
    stream.shutdown();
    run_until([&] { return static_cast<bool>(end); });
    check_error(end, Errc::end_of_stream);
    CHECK((echo == data));
}
