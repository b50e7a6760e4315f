// rsocket::Stream with itself as the peer.

#include "rig.hpp"

using namespace test;
using rsocket::ReceiveRing;

namespace {

struct PairRig : StreamRig {
    StreamPointer client = connect_stream(listen_for_streams().address());
    StreamPointer server = accept_stream();
};

} // namespace

TEST_CASE_FIXTURE(PairRig, "bytes go both ways at once, around the ring several times") {
    const std::string request = pattern(900 * KiB + 1, 1);
    const std::string reply = pattern(700 * KiB + 3, 2);
    client->write(request);
    server->write(reply);
    client->shutdown();
    server->shutdown();
    CHECK((read_to_end(server).bytes == request));
    CHECK((read_to_end(client).bytes == reply));
    CHECK_SUCCESS(await_close(client));
    CHECK_SUCCESS(await_close(server));
}

TEST_CASE_FIXTURE(PairRig, "the count of credits wraps") {
    const std::string bytes = pattern(70'000);
    write_all(client, bytes, 1);
    CHECK((read_at_least(server, bytes.size()).bytes == bytes));
}

TEST_CASE_FIXTURE(PairRig, "a side that has shut down can still read") {
    client->write("question");
    client->shutdown();
    const Received question = read_to_end(server);
    CHECK(question.bytes == "question");
    check_error(question.error, Errc::end_of_stream);

    const Outcome late;
    client->write("one more", late.completion());
    check_error(await(late), std::errc::broken_pipe);

    server->write("answer");
    server->shutdown();
    CHECK_SUCCESS(await_close(client));
    CHECK_SUCCESS(await_close(server));
    const Received answer = read_to_end(client);
    CHECK(answer.bytes == "answer");
    check_error(answer.error, Errc::end_of_stream);
}

TEST_CASE_FIXTURE(PairRig, "both sides may shut down at the same time") {
    client->shutdown();
    server->shutdown();
    CHECK_SUCCESS(await_close(client));
    CHECK_SUCCESS(await_close(server));
}

TEST_CASE_FIXTURE(PairRig, "a writer gets one ring ahead of its reader, and no further") {
    const Outcome fitting;
    const Outcome excess;
    client->write(pattern(ReceiveRing::size), fitting.completion());
    client->write("!", excess.completion());
    CHECK_SUCCESS(await(fitting));
    server->write("the other direction goes on");
    CHECK(read_at_least(client, 1).bytes == "the other direction goes on");
    CHECK(excess.calls() == 0);

    CHECK((read_at_least(server, ReceiveRing::size + 1).bytes == pattern(ReceiveRing::size) + "!"));
    CHECK_SUCCESS(await(excess));
}

TEST_CASE_FIXTURE(PairRig, "a write beyond the queue's limit ends the stream") {
    const Outcome largest;
    const Outcome refused;
    client->write(pattern(rsocket::Stream::max_queued_bytes - rsocket::Stream::cost_of_a_write), largest.completion());
    CHECK(largest.calls() == 0);
    client->write("!", refused.completion());
    check_error(await(refused), std::errc::no_buffer_space);
    check_error(await(largest), std::errc::no_buffer_space);
    check_error(await_close(client), std::errc::no_buffer_space);
}

TEST_CASE_FIXTURE(PairRig, "an abort does not pass for the end of the stream") {
    client->abort();
    check_error(await_close(client), std::errc::connection_aborted);
    check_error(read_to_end(server).error, std::errc::connection_reset);
    check_error(await_close(server), std::errc::connection_reset);
}

TEST_CASE_FIXTURE(StreamRig, "clients that connect at once each get their own stream") {
    constexpr std::size_t crowd = 64;
    const Listener listener = listen_for_streams();
    const auto send_own_address = [](const Error& error, const StreamPointer& client) {
        CHECK_SUCCESS(error);
        if (error) return;
        client->write(client->endpoint().local_address());
        client->shutdown();
    };
    for (std::size_t count = 0; count < crowd; ++count) {
        rsocket::connect(*client_session, listener.address(), send_own_address, client_options);
    }
    for (std::size_t count = 0; count < crowd; ++count) {
        const StreamPointer server = accept_stream();
        CHECK(read_to_end(server).bytes == server->endpoint().peer_address());
    }
}

TEST_CASE_FIXTURE(PairRig, "only one read may be pending") {
    const auto read = [&] { server->read([](const Error&, const std::string&) {}); };
    read();
    check_error(thrown_by(read), std::errc::operation_in_progress);
}

TEST_CASE_FIXTURE(PairRig, "a destroyed session frees a stream that only its own callbacks hold") {
    const std::weak_ptr watched = server;
    server->read([kept = server](const Error&, const std::string&) {});
    server.reset();
    CHECK_FALSE(watched.expired());
    server_session.reset();
    poll_until([&] { return watched.expired(); });
}
