// The library works under the profile that TEST_ADAPTER names, where the behaviour suite would miss a habit.

#include "adapters/shim/shim.hpp"
#include "devices/lab.hpp"

#include <uvrdma/verbs.hpp>

#include <unistd.h>

using namespace test;

TEST_CASE_FIXTURE(LabRig, "cure: a write with immediate data is never a message, and a message never a write") {
    server_options.receive_count = 2;
    const Pair pair = connect_plain();
    REQUIRE(verbs::can_send_immediate(pair.client) == setting().is_roce());
    if (!setting().is_roce()) return;
    verbs::on_immediate(pair.server, [&](const verbs::Immediate& immediate) {
        pair.server.messages.emplace_back(immediate.is_of_write ? "write" : "send");
    });
    pair.server.collect();
    std::string memory(8 * KiB, '.');
    const Region region = server_session->expose(memory, Access::write);
    std::vector<std::string> expected;
    for (const std::size_t size : {1U, 3U, 7U, 8U, 4096U, 4097U, 0U}) {
        const std::string data = pattern(size);
        // Where the opcode cannot be trusted, a shorter message may equal its receive's mark by chance.
        const std::string message = pattern(std::clamp<std::size_t>(size, 7, server_options.receive_size));
        verbs::send_with_immediate(pair.client, message, 1);
        expected.insert(expected.end(), {"send", message});
        verbs::write_with_immediate(pair.client, region.key(pair.server), data, 2);
        expected.emplace_back("write");
        await_messages(pair.server, expected.size());
    }
    CHECK((pair.server.messages == expected));
}

TEST_CASE_FIXTURE(LabRig, "cure: a small write works before a notice of any small size") {
    SUBCASE("framed") {}
    SUBCASE("plain") {
        server_options.protocol = client_options.protocol = Protocol::plain;
    }
    const Pair pair = connect();
    pair.server.collect();
    std::string memory(64, '.');
    const Region region = server_session->expose(memory, Access::write);
    for (std::size_t size = 1; size <= 20; ++size) {
        pair.client.write(region.key(pair.server), "first"); // the first operation of a turn goes out alone
        pair.client.write_and_notify(region.key(pair.server), pattern(64, size), std::string(size, 'n'));
        await_messages(pair.server, size);
        CHECK(memory == pattern(64, size));
    }
}

TEST_CASE_FIXTURE(LabRig, "cure: a connect that nobody answers is no rejection, and its private data is not quoted") {
    sockaddr_in address{};
    uv_ip4_addr(host.c_str(), 24100, &address);
    const int port = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    const int yes = 1;
    setsockopt(port, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    REQUIRE(bind(port, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
    REQUIRE(::listen(port, 1) == 0);
    bool has_echoed = false;
    shim::faults().on_event = [&](const rdma_cm_event& event) {
        const std::string_view data(static_cast<const char*>(event.param.conn.private_data),
                                    event.param.conn.private_data_len);
        if (event.event == RDMA_CM_EVENT_REJECTED) has_echoed = data.ends_with("my token");
    };
    client_options.private_data = "my token";
    const Outcome dialled;
    const auto done = [dialled](const Error& error, const Endpoint& /*server*/) { dialled.completion()(error); };
    client_session->connect(host + ":24100", done, client_options);
    int caller = -1;
    poll_until([&] {
        std::array<char, 512> request{};
        if (caller < 0) caller = accept4(port, nullptr, nullptr, SOCK_NONBLOCK);
        if (read(caller, request.data(), request.size()) > 0) close(std::exchange(caller, -1));
        return dialled.calls() != 0;
    });
    close(port);
    const Error& error = dialled.error();
    shim::faults() = {};
    CHECK(has_echoed == (std::getenv("TEST_ADAPTER") == std::string_view("irdma-iwarp")));
    CHECK_MESSAGE((error && error != Errc::rejected && !contains(error.message(), "my token")), error);
}
