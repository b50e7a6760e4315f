#include "devices/lab.hpp"

#include <uvrdma/verbs.hpp>

using namespace test;

namespace {

/// Notes the server's numbers among its messages.
struct ImmediateRig : LabRig {
    ImmediateRig() { host = roce.host; }

    static void hear(Side& side) {
        verbs::on_immediate(side, [&side](const verbs::Immediate& immediate) {
            side.messages.push_back((immediate.is_of_write ? "write " : "send ") + std::to_string(immediate.value) +
                                    " of " + std::to_string(immediate.size));
        });
    }
};

} // namespace

TEST_CASE_FIXTURE(ImmediateRig, "immediate data arrives in order with the messages, after its write") {
    const Pair pair = connect_plain();
    hear(pair.server);
    pair.server.collect();
    std::string memory(3 * MiB, '.');
    const Region region = server_session->expose(memory, Access::write);
    const RemoteKey key = region.key(pair.server);
    const std::string data = pattern(memory.size());
    CHECK(verbs::can_send_immediate(pair.client));
    const Outcome written;
    pair.client.send("before");
    verbs::write_with_immediate(pair.client, key, {}, 0);
    verbs::write_with_immediate(pair.client, key, pattern(20 * KiB), 1);
    verbs::send_with_immediate(pair.client, "with", 0xfedc'ba98);
    verbs::write_with_immediate(pair.client, key, borrow(data), 2, written.completion());
    await_messages(pair.server, 6);
    CHECK(pair.server.messages == std::vector<std::string>{"before", "write 0 of 0", "write 1 of 20480",
                                                           "send 4275878552 of 4", "with", "write 2 of 3145728"});
    CHECK((memory == data));
    CHECK_SUCCESS(await(written));
    CHECK(pair.server.counters().messages_received == 2);
}

TEST_CASE_FIXTURE(ImmediateRig, "immediate data needs no recv, waits during a pause, and has the limit of messages") {
    server_options.receive_count = 4;
    const Pair pair = connect_plain();
    hear(pair.server);
    const auto write = [&](std::uint32_t value) {
        const Outcome written;
        verbs::write_with_immediate(pair.client, {0, 1, 0}, {}, value, written.completion());
        await(written);
        run_for(20ms);
    };
    pair.server.pause();
    for (std::uint32_t value = 0; value < 4; ++value) write(value);
    CHECK(pair.server.messages.empty());
    pair.server.resume();
    await_messages(pair.server, 4);

    pair.server.pause();
    for (std::uint32_t value = 0; value < 5; ++value) write(value);
    check_error(await(pair.server.closed), std::errc::no_buffer_space, {"receive_count"});
}

TEST_CASE_FIXTURE(ImmediateRig, "immediate data is refused where it cannot go, and the connection goes on") {
    bool can_hear = false;
    server_options.protocol = client_options.protocol = Protocol::plain;
    SUBCASE("the framed protocol") {
        server_options.protocol = client_options.protocol = Protocol::framed;
    }
    SUBCASE("an iWARP device") {
        host = iwarp.host;
        can_hear = true;
    }
    SUBCASE("the software transport") {
        server_options.transport = client_options.transport = Transport::software;
    }
    const Pair pair = connect();
    CHECK_FALSE(verbs::can_send_immediate(pair.client));
    const std::array<Outcome, 2> outcomes;
    verbs::send_with_immediate(pair.client, "a", 1, outcomes[0].completion());
    verbs::write_with_immediate(pair.client, {0, 1, 1}, "a", 1, outcomes[1].completion());
    for (const Outcome& outcome : outcomes) check_error(await(outcome), std::errc::not_supported, {"RoCE"});
    CHECK(!thrown_by([&] { hear(pair.server); }) == can_hear);
    check_works(pair);
}

TEST_CASE_FIXTURE(ImmediateRig, "a short message with immediate data is never taken for a write, whatever it holds") {
    const Pair pair = connect_plain();
    hear(pair.server);
    pair.server.collect();
    std::vector<std::string> expected{"send 1 of 0", ""};
    verbs::send_with_immediate(pair.client, "", 1);
    for (int byte = 0; byte < 256; ++byte) {
        expected.insert(expected.end(), {"send 1 of 1", std::string(1, static_cast<char>(byte))});
        verbs::send_with_immediate(pair.client, expected.back(), 1);
        await_messages(pair.server, expected.size());
    }
    CHECK((pair.server.messages == expected));
}
