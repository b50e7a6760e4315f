// The software transport's handshake (RFC 5044 section 7, RFC 6581), against a hand-played peer.

#include "interop/plain_rig.hpp"
#include "support/process.hpp"

#include <list>
#include <random>

using namespace test;
using namespace test::wire;

TEST_CASE_FIXTURE(PlainRig, "a listener answers revision 1, and uses CRCs if either side asks") {
    bool peer_asks = false;
    SUBCASE("neither") {}
    SUBCASE("the peer") {
        peer_asks = true;
    }
    SUBCASE("the listener") {
        server_options.crc = true;
    }
    server_options.private_data = "welcome";
    RawPeer client(*this, listen().port());
    client.crc = peer_asks || server_options.crc;
    client.put(mpa_request(peer_asks ? wants_crc : 0, 1, pattern(512)));
    CHECK(client.take_mpa_frame() == mpa_reply(client.crc ? wants_crc : 0, 1, "welcome"));

    run_until([&] { return !accepted.empty(); });
    CHECK((accepted[0].private_data() == pattern(512)));
    accepted[0].send("not before the initiator");
    accepted[0].collect();
    client.put_segment(untagged({}, "first"));
    CHECK(client.take_segment() == untagged({}, "not before the initiator"));
    CHECK(accepted[0].messages == std::vector<std::string>{"first"});
}

TEST_CASE_FIXTURE(PlainRig, "a listener negotiates read depths, and speaks after each kind of ready signal") {
    std::string asked;
    std::string answered;
    std::string signal;
    std::uint32_t next_msn = 1;
    SUBCASE("write") {
        asked = "8004 8fff";
        answered = "8080 8004";
        signal = tagged(wire::write, 1, 0, "");
    }
    SUBCASE("read") {
        asked = "8004 4000";
        answered = "8001 4004";
        signal = reading(1, 1, 0, 0);
    }
    SUBCASE("send") {
        asked = "c004 0002";
        answered = "c002 0004";
        signal = untagged({}, "");
        next_msn = 2;
    }
    RawPeer client(*this, listen().port());
    client.put(mpa_request(enhanced, 2, from_hex(asked) + "hi"));
    CHECK(to_hex(client.take_mpa_frame()) == to_hex(mpa_reply(enhanced, 2, from_hex(answered))));
    client.put_segment(signal);
    if (signal == reading(1, 1, 0, 0)) CHECK(client.take_segment() == tagged(read_response, 0x5151, 0x1000, ""));

    run_until([&] { return !accepted.empty(); });
    CHECK(accepted[0].private_data() == "hi");
    accepted[0].collect();
    accepted[0].send("banner");
    CHECK(client.take_segment() == untagged({}, "banner"));
    client.put_segment(untagged({.msn = next_msn}, "reply"));
    await_messages(accepted[0], 1);
    CHECK(accepted[0].messages[0] == "reply");
}

TEST_CASE_FIXTURE(PlainRig, "a first message that is not the agreed ready signal is terminated") {
    RawPeer client(*this, listen().port());
    client.put(mpa_request(enhanced, 2, from_hex("8004 8004")));
    client.take_mpa_frame();
    client.put_segment(untagged({}, "data"));
    CHECK(client.take_terminate() == 0x2007);
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(PlainRig, "markers are refused, in both roles") {
    RawPeer client(*this, listen().port());
    client.put(mpa_request(markers, 1));
    CHECK(client.take_rest() == mpa_reply(rejected, 1));

    RawPeer server(*this, 0);
    call(server);
    server.put(mpa_reply(markers, 1));
    check_error(await_result().error, std::errc::protocol_error, {"markers"});
}

TEST_CASE_FIXTURE(PlainRig, "connect offers revision 2, and keeps to the responder's read depth") {
    client_options.private_data = "hi";
    client_options.peer_to_peer = true;
    RawPeer server(*this, 0);
    CHECK(to_hex(call(server)) == to_hex(mpa_request(enhanced, 2, from_hex("c080 c080") + "hi")));
    server.crc = true;
    server.put(mpa_reply(enhanced | wants_crc, 2, from_hex("8002 8000") + "ho"));
    const Endpoint client = await_result().endpoint;
    CHECK(client.private_data() == "ho");
    CHECK(server.take_segment() == tagged(wire::write, 1, 0, ""));
    server.put_segment(untagged({}, "ends the wait for a first word"));
    run_for(10ms);

    const std::vector<Outcome> reads(3);
    for (const Outcome& read : reads) client.read({0x9000, 0x77, 2}, read.read_completion());
    const auto take_read = [&] {
        std::string segment;
        do {
            segment = server.take_segment();
        } while (segment == tagged(wire::write, 1, 0, ""));
        CHECK(segment.substr(30) == number(2, 4) + number(0x77, 4) + number(0x9000, 8));
        return static_cast<std::uint32_t>(number_at(segment, 18, 4));
    };
    const std::uint32_t sink = take_read();
    take_read();
    // A third read would be in the stream before the answer to this.
    run_for(20ms);
    server.put_segment(reading(1, 1, 0, 0));
    CHECK(server.take_segment() == tagged(read_response, 0x5151, 0x1000, ""));

    server.put_segment(tagged(read_response, sink, 0, "a", false));
    server.put_segment(tagged(read_response, sink, 1, "b"));
    take_read();
    CHECK_SUCCESS(await(reads[0]));
    CHECK(reads[0].data() == "ab");
}

TEST_CASE_FIXTURE(PlainRig, "connect does not ask for peer-to-peer mode by itself, in which siw fails at a hang-up") {
    RawPeer server(*this, 0);
    CHECK(to_hex(call(server)) == to_hex(mpa_request(enhanced, 2, from_hex("0080 0080"))));
}

TEST_CASE_FIXTURE(PlainRig, "connect tries revision 1 when a responder hangs up on revision 2") {
    RawPeer server(*this, 0);
    call(server);
    server.accept();
    CHECK(server.take_mpa_frame() == mpa_request(0, 1));
    server.put(mpa_reply(0, 1));
    CHECK_SUCCESS(await_result().error);
}

TEST_CASE_FIXTURE(PlainRig, "connect terminates a responder that wants more reads than it was offered") {
    RawPeer server(*this, 0);
    call(server);
    server.put(mpa_reply(enhanced, 2, from_hex("0001 0081")));
    CHECK(server.take_terminate() == 0x2006);
    check_error(await_result().error, std::errc::protocol_error, {"reads"});
}

TEST_CASE_FIXTURE(PlainRig, "connecting to another kind of server says so") {
    RawPeer server(*this, 0);
    call(server);
    server.put("HTTP/1.1 400 Bad Request\r\n\r\n");
    check_error(await_result().error, std::errc::protocol_error, {server.address(), "does not speak iWARP"});
}

TEST_CASE_FIXTURE(Rig, "strangers, silence and a handshake cut at each byte leave the listener serving, with no leak") {
    server_options.timeout = 1s;
    std::size_t logged = 0;
    server_session->on_log([&](std::string_view) { ++logged; });
    const Listener listener = listen();
    const Pair bystander = connect(listener);
    const std::set<int> before = open_descriptors();

    std::mt19937_64 random(1);
    std::vector<std::string> strangers{"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
                                       "",
                                       "MPA ID Req",
                                       mpa_request(0, 3),
                                       mpa_request(0, 1, pattern(513)),
                                       mpa_reply(0, 1)};
    for (int index = 0; index < 50; ++index) strangers.push_back(pattern(8 + random() % 2000, random()));
    {
        std::list<RawPeer> peers;
        for (const std::string& bytes : strangers) peers.emplace_back(*this, listener.port()).put(bytes);
        for (RawPeer& peer : peers) CHECK(peer.take_rest().empty());
    }

    const std::string hello = from_hex("75767264 01 18 00 00 0000 0004 1000 0020 0000000004000000");
    const std::string request = mpa_request(enhanced, 2, from_hex("8004 8004") + hello);
    const std::string rest = fpdu(tagged(wire::write, 1, 0, ""), false) + fpdu(untagged({}, number(0, 8)), false);
    const std::size_t whole = request.size() + rest.size();
    for (std::size_t cut = 0; cut <= whole; ++cut) {
        RawPeer peer(*this, listener.port());
        peer.put(request.substr(0, cut));
        if (cut <= request.size()) continue;
        peer.take_mpa_frame();
        peer.put(rest.substr(0, cut - request.size()));
    }
    run_until([&] { return logged == strangers.size() + whole && accepted.size() == 2; }); // the uncut one is real
    await(accepted.back().closed);
    CHECK(open_descriptors() == before);
    check_works(bystander);
    check_works(connect(listener));
}

TEST_CASE_FIXTURE(Rig, "when handshakes are at their limit, stalled ones give way to a real client") {
    server_options.max_handshakes = 4;
    server_options.timeout = client_options.timeout = 1h;
    const Listener listener = listen();
    const std::size_t before = open_descriptors().size();
    std::list<RawPeer> silent;
    for (int index = 0; index < 7; ++index) silent.emplace_back(*this, listener.port());
    run_for(50ms);
    CHECK(open_descriptors().size() == before + silent.size() + 4);
    check_works(connect(listener));
    CHECK(silent.front().take_rest().empty());
}

TEST_CASE_FIXTURE(PlainRig, "a hang-up on a request that came late is not taken for MPA revision 1") {
    RawPeer server(*this, 0);
    client_session->connect(
        server.address(), [](const Error&, const Endpoint&) {}, client_options);
    uv_sleep(600); // a loop that is busy with a crowd of other connects
    server.accept();
    const std::string request = server.take_mpa_frame();
    server.hang_up();
    server.accept();
    CHECK(to_hex(server.take_mpa_frame()) == to_hex(request));
}

TEST_CASE_FIXTURE(PlainRig, "a connection that falls back to revision 1, and so to one read at a time, is logged") {
    std::string log;
    client_session->on_log([&](std::string_view line) { log += line; });
    RawPeer server(*this, 0);
    call(server);
    server.hang_up();
    server.accept();
    CHECK(server.take_mpa_frame() == mpa_request(0, 1));
    server.put(mpa_reply(0, 1));
    CHECK_SUCCESS(await_result().error);
    run_for(10ms);
    CHECK_MESSAGE(contains(log, "one read at a time"), log);
}

TEST_CASE_FIXTURE(PlainRig, "a plain client puts nothing on the wire before its first operation, or after an answer") {
    RawPeer server(*this, 0);
    call(server);
    server.put(mpa_reply(0, 1));
    Side client(await_result().endpoint);
    client.collect();
    run_for(150ms);
    client.send("first");
    server.put_segment(untagged({}, "answer"));
    CHECK(server.take_segment() == untagged({}, "first"));
    await_messages(client, 1);
    run_for(150ms);
    client.send("second");
    CHECK(server.take_segment() == untagged({.msn = 2}, "second"));
}
