#include "support/rig.hpp"

using namespace test;

TEST_CASE_FIXTURE(Rig, "plain: messages up to receive_size go both ways") {
    server_options.receive_size = client_options.receive_size = 200 * KiB;
    server_options.receive_count = client_options.receive_count = 8;
    const Pair pair = connect_plain();
    pair.server.recv([&](Buffer message) { pair.server.send(std::move(message)); });
    pair.client.collect();
    const std::vector<std::size_t> sizes{1, 0, 80, 4096, 4097, 65537, 200 * KiB};
    for (const std::size_t size : sizes) pair.client.send(pattern(size, size));
    await_messages(pair.client, sizes.size());
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        CHECK((pair.client.messages[index] == pattern(sizes[index], sizes[index])));
    }
    CHECK(pair.client.counters().messages_sent == sizes.size());
}

TEST_CASE_FIXTURE(Rig, "plain: a message counts as sent when the transport has it, which is before its callback") {
    const Pair pair = connect_plain();
    const Outcome sent;
    pair.client.send("12345", sent.completion());
    CHECK(pair.client.counters().messages_sent == 1);
    CHECK(pair.client.counters().bytes_sent == 5);
    CHECK_SUCCESS(await(sent));
    CHECK(pair.client.counters().messages_sent == 1);
}

TEST_CASE_FIXTURE(Rig, "plain: private data has 56 bytes, and no hello before them") {
    client_options.private_data = pattern(56);
    server_options.private_data = "accepted";
    const auto [server, client] = connect_plain();
    CHECK(server.private_data() == pattern(56));
    CHECK(client.private_data().starts_with("accepted"));
}

TEST_CASE_FIXTURE(Rig, "plain: a rejection is told from a missing listener, even with no data") {
    drop_secret();
    server_options.protocol = client_options.protocol = Protocol::plain;
    const Listener listener = listen();
    listener.on_request([](const Request& request) { request.reject(); });
    check_error(dial(listener.address()).error, Errc::rejected);
}

TEST_CASE_FIXTURE(Rig, "plain: reads and writes work, and flush does not exist") {
    const auto [server, client] = connect_plain();
    std::string memory(300 * KiB, '.');
    const Region region = server_session->expose(memory, Access::read_write);
    const Outcome read;
    const Outcome flushed;
    client.write(region.key(server), pattern(memory.size()));
    client.read(region.key(server), read.read_completion());
    client.flush(flushed.completion());
    check_error(await(flushed), std::errc::not_supported, {"plain"});
    CHECK_SUCCESS(await(read));
    CHECK((read.data() == pattern(memory.size())));
}

TEST_CASE_FIXTURE(Rig, "plain: a disconnect is a clean close") {
    const auto [server, client] = connect_plain();
    check_works({server, client});
    for (int index = 0; index < 5; ++index) client.send("last words");
    client.close();
    CHECK_SUCCESS(await(client.closed));
    CHECK_SUCCESS(await(server.closed));
    CHECK(server.messages.size() == 6);
}

TEST_CASE_FIXTURE(Rig,
                  "plain: the accepting side's sends arrive once the client has spoken, or after speak_first_after") {
    bool client_speaks = true;
    SUBCASE("the client speaks") {}
    SUBCASE("the client waits") {
        client_speaks = false;
        server_options.speak_first_after = 50ms;
    }
    const auto [server, client] = connect_plain();
    server.send("banner");
    client.collect();
    if (client_speaks) client.send("hello");
    await_messages(client, 1);
    CHECK(client.messages[0] == "banner");
}

TEST_CASE_FIXTURE(Rig, "plain: a message longer than the receive ends the connection") {
    server_options.receive_size = 100;
    const auto [server, client] = connect_plain();
    server.collect();
    client.send(pattern(101));
    CHECK(await(server.closed));
    await(client.closed);
    CHECK(server.messages.empty());
}

TEST_CASE_FIXTURE(Rig, "plain: a pause holds receive_count messages, and no more") {
    server_options.receive_count = 4;
    const auto [server, client] = connect_plain();
    server.collect();
    server.pause();
    for (int index = 0; index < 4; ++index) client.send("held");
    run_for(100ms);
    SUBCASE("as many") {
        server.resume();
        await_messages(server, 4);
    }
    SUBCASE("one more") {
        client.send("too many");
        run_until([&peer = server] { return !peer.is_open(); });
        server.resume();
        check_error(await(server.closed), std::errc::no_buffer_space, {"receive_count"});
        CHECK(server.messages.size() == 4);
    }
}
