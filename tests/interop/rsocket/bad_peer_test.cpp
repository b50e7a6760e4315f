// rsocket::Stream with a peer that the test plays by hand, in iWARP's form.

#include "rig.hpp"

using namespace test;

namespace {

/// Version 1 and 16 credits, a target list of 2 entries, and a buffer of 4,096 bytes. The keys lead nowhere.
std::string good_greeting() {
    return from_hex("01 00 00 10 00 00 00 00") + from_hex("00 00 00 00 00 00 10 00 00 00 00 01 00 00 00 02") +
           from_hex("00 00 00 00 00 00 20 00 00 00 00 02 00 00 10 00");
}

struct BadGreeting {
    std::string bytes = good_greeting();
    std::errc cause = std::errc::protocol_error;
    std::string complaint;
};

BadGreeting each_bad_greeting() {
    BadGreeting greeting;
    SUBCASE("too short") {
        greeting.bytes.pop_back();
        greeting.complaint = "too little private data";
    }
    SUBCASE("another version") {
        greeting.bytes[0] = 2;
        greeting.complaint = "version 2";
    }
    SUBCASE("the other byte order") {
        greeting.bytes[1] = 1;
        greeting.cause = std::errc::not_supported;
        greeting.complaint = "byte order";
    }
    SUBCASE("no credits") {
        greeting.bytes[3] = 0;
        greeting.complaint = "no credits";
    }
    SUBCASE("a short target list") {
        greeting.bytes[23] = 1;
        greeting.complaint = "target list";
    }
    SUBCASE("an empty buffer") {
        greeting.bytes[38] = 0;
        greeting.complaint = "empty buffer";
    }
    return greeting;
}

/// A stream, whose server is a bare endpoint with 16 credits and a large buffer.
struct HandPlayedRig : StreamRig {
    HandPlayedRig() {
        server_options.protocol = Protocol::plain;
        const Listener listener = listen();
        listener.on_request([this](const Request& request) {
            request.accept(rsocket::encode_greeting({16, list_region.key(request), buffer_region.key(request)}));
        });
        stream = connect_stream(listener.address());
        run_until([&] { return !accepted.empty(); });
        peer().collect();
        await_messages(peer(), 1); // the offer of the stream's second buffer
    }

    Side& peer() { return accepted.back(); }
    void say(std::uint32_t message) { peer().send(std::as_bytes(std::span(&message, 1))); }

    std::vector<rsocket::Target> target_list{2};
    std::string buffer = std::string(4 * KiB, '.');
    Region list_region = server_session->expose(target_list, Access::write);
    Region buffer_region = server_session->expose(buffer, Access::write);
    StreamPointer stream;
};

constexpr std::uint32_t credits = 0x8000'0000;
constexpr std::uint32_t disconnect = 0xE000'0000;
constexpr std::uint32_t half_close = 0xE000'0002;

} // namespace

TEST_CASE("a greeting has the layout of rsockets") {
    const rsocket::Greeting greeting{16, {0x1000, 1, 32}, {0x2000, 2, 4096}};
    CHECK(to_hex(rsocket::encode_greeting(greeting)) == to_hex(good_greeting()));
    CHECK((rsocket::decode_greeting(good_greeting()) == greeting));
}

TEST_CASE_FIXTURE(StreamRig, "a listener rejects bad private data, and goes on") {
    const BadGreeting greeting = each_bad_greeting();
    const Listener listener = listen_for_streams();
    client_options.protocol = Protocol::plain;
    client_options.private_data = greeting.bytes;
    check_error(dial(listener.address()).error, Errc::rejected);
    check_error(next_arrival().error, greeting.cause, {"rejected " + host, greeting.complaint});

    connect_stream(listener.address())->write("next");
    CHECK(read_at_least(accept_stream(), 4).bytes == "next");
}

TEST_CASE_FIXTURE(StreamRig, "connect fails for bad private data") {
    const BadGreeting greeting = each_bad_greeting();
    server_options.protocol = Protocol::plain;
    server_options.private_data = greeting.bytes;
    const Arrival arrival = dial_stream(listen().address());
    check_error(arrival.error, greeting.cause, {greeting.complaint});
    CHECK((arrival.stream == nullptr));
}

TEST_CASE_FIXTURE(HandPlayedRig, "a bad message ends the stream") {
    std::string complaint;
    SUBCASE("more bytes than a buffer has") {
        say(65'537);
        complaint = "announced 65537 bytes, with room for 65536";
    }
    SUBCASE("bytes across the end of a buffer") {
        say(65'000);
        say(537);
        complaint = "announced 537 bytes, with room for 536";
    }
    SUBCASE("bytes beyond the buffers that were offered") {
        say(65'536);
        say(65'536);
        say(1);
        complaint = "announced 1 bytes, with room for 0";
    }
    SUBCASE("no bytes") {
        say(0);
        complaint = "announced 0 bytes";
    }
    SUBCASE("bytes after the end") {
        say(half_close);
        say(1);
        complaint = "data after its end";
    }
    SUBCASE("a lower limit") {
        say(credits | 15);
        complaint = "took credits back";
    }
    SUBCASE("an unknown kind") {
        say(0x2000'0000);
        complaint = "unknown kind 1";
    }
    SUBCASE("an unknown control message") {
        say(0xE000'0009);
        complaint = "unknown control message 9";
    }
    SUBCASE("too short") {
        peer().send("abc");
        complaint = "a message of 3 bytes";
    }
    check_error(await_close(stream), std::errc::protocol_error, {complaint});
    await(peer().closed);
}

TEST_CASE_FIXTURE(HandPlayedRig, "a writer waits for credits, and leaves some for the messages without data") {
    for (const char letter : std::string_view("abcdefghijkl")) stream->write({letter});
    await_messages(peer(), 1 + 8);
    say(1); // once the stream has this, it has had the chance to send more
    read_at_least(stream, 1);
    CHECK(buffer.starts_with("abcdefgh."));

    say(credits | 24);
    await_messages(peer(), 1 + 12);
    CHECK(buffer.starts_with("abcdefghijkl."));
}

TEST_CASE_FIXTURE(HandPlayedRig, "a peer that closes before all is sent breaks the pipe") {
    const Outcome written;
    stream->write(pattern(buffer.size() + 1), written.completion());
    await_messages(peer(), 2);
    say(disconnect);
    check_error(await(written), std::errc::broken_pipe);
    check_error(await_close(stream), std::errc::broken_pipe);
    check_error(read_to_end(stream).error, Errc::end_of_stream);
}

TEST_CASE_FIXTURE(HandPlayedRig, "a disconnect without its message does not pass for the end of the stream") {
    peer().close();
    check_error(read_to_end(stream).error, std::errc::connection_reset, {"before its stream did"});
}
