// rdma-core's own programs, unmodified, as peers. It runs in the lab.

#include "devices/lab.hpp"
#include "support/process.hpp"

#include <unistd.h>

using namespace test;

namespace {

/// siw overlooks a message that arrives while it is still accepting, and these clients send nothing more that would
/// wake it. So they share one core with the server, which has priority. Its threads inherit that.
/// siw_faults_test.cpp shows the fault on bare verbs.
class ServerFirst {
public:
    ServerFirst() { shell("taskset --all-tasks --pid 1 " + self_ + " && chrt --all-tasks --fifo --pid 1 " + self_); }
    ServerFirst(const ServerFirst&) = delete;
    ~ServerFirst() {
        shell("chrt --all-tasks --other --pid 0 " + self_ + " && taskset --all-tasks --pid ffff " + self_);
    }

    /// A client's command, which must not inherit the priority.
    static std::vector<std::string> behind_server(std::vector<std::string> command) {
        command.insert(command.begin(), {"chrt", "--other", "0"});
        return command;
    }

private:
    std::string self_ = std::to_string(getpid());
};

struct InteropRig : LabRig {
    InteropRig() {
        static int next_port = 7500;
        port = std::to_string(next_port++);
        host = iwarp.host;
        SUBCASE("verbs on rxe") {
            host = roce.host;
        }
        SUBCASE("verbs on siw") {}
        SUBCASE("software against siw") {
            transport = Transport::software;
        }
        server_options = client_options = {.transport = transport, .protocol = Protocol::plain};
    }

    std::string address() const { return host + ":" + port; }

    /// Only a server on siw needs help. The others must cope with any order of events.
    std::unique_ptr<ServerFirst> order_if_on_siw() const {
        const bool is_on_siw = transport == Transport::verbs && host == iwarp.host;
        return is_on_siw ? std::make_unique<ServerFirst>() : nullptr;
    }

    /// Their servers say nothing when they are ready.
    void await_listening(const Child& server) {
        poll_until([&] { return listens_for_rdma(server.id(), port); });
    }

    void check_succeeds(Child& program) {
        const int status = await(program);
        CHECK_MESSAGE(status == 0, program.output());
    }

    Transport transport = Transport::verbs;
    std::string port;
};

} // namespace

TEST_CASE_FIXTURE(InteropRig, "rping -V is the client of the sample") {
    const auto order = order_if_on_siw();
    const auto command = on_transport(transport, "sample_app/rping_peer", {"server", host + ":0"});
    for (const char* size : {"64", "65535"}) {
        Child server(command);
        const std::string chosen = await_line(server, "listening on " + host + ":");
        Child client(
            ServerFirst::behind_server({"rping", "-c", "-V", "-v", "-C", "20", "-S", size, "-a", host, "-p", chosen}));
        check_succeeds(client);
        CHECK(contains(client.output(), "rdma-ping-19: "));
        check_succeeds(server);
        CHECK(server.line_after("serving over ") == to_string(transport));
    }
}

TEST_CASE_FIXTURE(InteropRig, "rping -V is the server of the sample") {
    Child server({"rping", "-s", "-V", "-S", "60000", "-a", host, "-p", port});
    await_listening(server);
    Child client(on_transport(transport, "sample_app/rping_peer", {"client", address(), "20", "60000"}));
    check_succeeds(client);
    CHECK(client.output() == "pinging over " + std::string(to_string(transport)) + "\n20 pings verified\n");
    check_succeeds(server);
}

TEST_CASE_FIXTURE(InteropRig, "rdma_client exchanges a message") {
    const auto order = order_if_on_siw();
    const Listener listener = listen();
    Child client(ServerFirst::behind_server({"rdma_client", "-s", host, "-p", std::to_string(listener.port())}));
    run_until([&] { return !accepted.empty(); });
    Side& server = accepted.back();
    server.collect();
    await_messages(server, 1);
    CHECK(server.messages[0] == std::string(16, '\0'));
    server.send(pattern(16));
    check_succeeds(client);
    CHECK_SUCCESS(await(server.closed));
}

TEST_CASE_FIXTURE(InteropRig, "rdma_server exchanges a message") {
    Child server({"rdma_server", "-s", host, "-p", port});
    await_listening(server);
    const Dialled dialled = dial(address());
    REQUIRE_MESSAGE(!dialled.error, dialled.error);
    Side client(dialled.endpoint);
    client.collect();
    client.send(pattern(16));
    CHECK_SUCCESS(await(client.closed));
    CHECK(client.messages == std::vector{std::string(16, '\0')});
    check_succeeds(server);
}

TEST_CASE_FIXTURE(InteropRig, "ucmatose is the client, on four connections") {
    server_options.speak_first_after = 200ms; // its client waits for the server, which iWARP does not foresee
    const Listener listener = listen();
    Child client({"ucmatose", "-s", host, "-p", std::to_string(listener.port()), "-c", "4", "-C", "10", "-S", "1000"});
    run_until([&] { return accepted.size() == 4; });
    for (Side& server : accepted) {
        server.collect();
        for (int index = 0; index < 10; ++index) server.send(pattern(1000));
    }
    for (const Side& server : accepted) {
        await_messages(server, 10);
        CHECK((server.messages.back() == pattern(1000))); // it sends from the buffer that it received into
    }
    for (const Side& server : accepted) server.close();
    check_succeeds(client);
    CHECK(contains(client.output(), "data transfers complete"));
}

TEST_CASE_FIXTURE(InteropRig, "ucmatose is the server, on four connections") {
    Child server({"ucmatose", "-b", host, "-p", port, "-c", "4", "-C", "10", "-S", "1000"});
    await_listening(server);
    for (int index = 0; index < 4; ++index) {
        const Dialled dialled = dial(address());
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        connected.emplace_back(dialled.endpoint).collect();
    }
    for (const Side& client : connected) await_messages(client, 10);
    for (const Side& client : connected) {
        for (const std::string& message : client.messages) client.send(message);
        CHECK(client.messages.back().size() == 1000);
    }
    for (const Side& client : connected) CHECK_SUCCESS(await(client.closed));
    check_succeeds(server);
    CHECK(contains(server.output(), "data transfers complete"));
}
