// The empty writes with which a client makes Linux's siw read on, against a hand-played server.

#include "interop/plain_rig.hpp"

using namespace test;
using namespace test::wire;

namespace {

struct NudgingRig : PlainRig {
    NudgingRig() : server(*this, 0) {}

    Side connect_plainly() { return connect_with(""); }

    /// `features` are those of the server's hello, in hex. The client's first frame is taken.
    Side connect_framed(const std::string& features) {
        client_options.protocol = Protocol::framed;
        Side client = connect_with(from_hex("75767264 01 18 00 00 " + features + " 0008 1000 0020 0000000000100000"));
        CHECK(server.take_segment().starts_with(untagged({}, "")));
        return client;
    }

    Side connect_with(const std::string& private_data) {
        call(server);
        server.put(mpa_reply(enhanced, 2, from_hex("0004 0004") + private_data));
        CHECK_SUCCESS(await_result().error);
        Side client(result->endpoint);
        client.collect();
        return client;
    }

    void check_nudges_come() {
        CHECK(server.take_segment() == nudge);
        CHECK(server.take_segment() == nudge);
    }

    /// The wait is longer than the first two intervals together.
    void check_no_nudge_comes(const Side& client) {
        run_for(200ms);
        client.send("after the wait");
        CHECK(server.take_segment().ends_with("after the wait"));
    }

    /// On a busy machine, some may have gone out before the client heard the server.
    void skip_earlier_nudges(const Side& client) {
        client.send("marker");
        while (!server.take_segment().ends_with("marker")) {}
    }

    const std::string nudge = tagged(wire::write, 1, 0, "");
    RawPeer server;
};

} // namespace

TEST_CASE_FIXTURE(NudgingRig, "a plain client nudges a server that has sent no message, from its first operation on") {
    const Side client = connect_plainly();
    SUBCASE("the server is silent") {}
    SUBCASE("the server only writes") {
        server.put_segment(nudge);
    }
    check_no_nudge_comes(client);
    check_nudges_come();
}

TEST_CASE_FIXTURE(NudgingRig, "a plain client stops nudging a server that has answered a read") {
    const Side client = connect_plainly();
    const Outcome read;
    client.read({0x9000, 0x77, 2}, read.read_completion());
    const auto sink = static_cast<std::uint32_t>(number_at(server.take_segment(), 18, 4));
    server.put_segment(tagged(read_response, sink, 0, "ab"));
    CHECK_SUCCESS(await(read));
    skip_earlier_nudges(client);
    check_no_nudge_comes(client);
}

TEST_CASE_FIXTURE(NudgingRig, "a framed client nudges a silent adapter") {
    const Side client = connect_framed("0008");
    check_nudges_come();
}

TEST_CASE_FIXTURE(NudgingRig, "a framed client stops nudging an adapter that has sent a frame") {
    Side client = connect_framed("0008");
    server.put_segment(untagged({}, number(0, 8) + number(1, 1) + number(2, 3) + "hi"));
    await_messages(client, 1);
    skip_earlier_nudges(client);
    check_no_nudge_comes(client);
}

TEST_CASE_FIXTURE(NudgingRig, "a framed client never nudges a software transport") {
    check_no_nudge_comes(connect_framed("0009"));
}
