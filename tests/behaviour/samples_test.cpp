#include "support/rig.hpp"

#include <csignal>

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
    Child server = start_server("echo_server");
    const std::string address = await_line(server, "listening on ");
    Child client = start_client("echo_client", {address, "one two"});
    CHECK(await(client) == 0);
    CHECK(client.output() == "echo over " + std::string(to_string(setting().client)) + ": one two\n");

    const Side connected_at_the_end(dial(address).endpoint);
    server.signal(SIGINT);
    CHECK(await(server) == 0);
    CHECK_SUCCESS(await(connected_at_the_end.closed));

    Child late = start_client("echo_client", {address, "anyone?"});
    CHECK(await(late) == 1);
    CHECK(contains(late.output(), address));
}

TEST_CASE_FIXTURE(Rig, "the memory pair verifies a send, a read and a write") {
    Child server = start_server("memory_server");
    Child client = start_client("memory_client", {await_line(server, "listening on ")});
    CHECK(await(client) == 0);
    INFO(client.output());
    CHECK(contains(client.output(), "connected over " + std::string(to_string(setting().client))));
    for (const char* line : {"send verified", "read verified", "write verified"})
        CHECK(contains(client.output(), line));
    server.signal(SIGINT);
    CHECK(await(server) == 0);
    CHECK(contains(server.output(), "write verified"));
}

TEST_CASE_FIXTURE(Rig, "a sample with no arguments shows its usage") {
    for (const std::string name : {"echo_server", "echo_client", "memory_server", "memory_client"}) {
        Child sample = start_client(name, {});
        CHECK(await(sample) == 1);
        CHECK(sample.output().starts_with("usage: " + name));
    }
}
