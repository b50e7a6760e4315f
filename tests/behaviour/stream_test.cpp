#include "support/rig.hpp"

using namespace test;

namespace {

/// A stream, and what has been read from it.
struct Reader : Stream {
    explicit Reader(const Endpoint& own) : Stream(own) { on_close(closed.completion()); }

    void collect() {
        read_start([this](const Error& error, Buffer data) {
            CHECK(ends.empty());
            bytes += data.text();
            if (error) ends.push_back(error);
        });
    }

    std::string bytes;
    std::vector<Error> ends;
    Outcome closed;
};

struct StreamRig : Rig {
    void open() {
        const Pair pair = connect();
        server.emplace(pair.server);
        client.emplace(pair.client);
    }

    const Error& await_end(const Reader& reader) {
        run_until([&] { return !reader.ends.empty(); });
        return reader.ends.front();
    }

    std::optional<Reader> server;
    std::optional<Reader> client;
};

} // namespace

TEST_CASE_FIXTURE(StreamRig, "a stream carries writes of any size, whatever the peer's max_message_size") {
    SUBCASE("by default") {}
    SUBCASE("with a low limit") {
        server_options.max_message_size = 1000;
    }
    open();
    server->collect();
    const std::string lent = pattern(MiB + 1, 2);
    std::vector<int> order;
    client->write("a");
    client->write("");
    client->write(borrow(lent), [&](const Error& error) { order.push_back(error ? -1 : 1); });
    client->write("", [&](const Error& error) { order.push_back(error ? -1 : 2); });
    client->write(pattern(600 * KiB, 3));
    client->shutdown();
    check_error(await_end(*server), Errc::end_of_stream);
    CHECK((server->bytes == "a" + lent + pattern(600 * KiB, 3)));
    run_until([&] { return order.size() == 2; });
    CHECK((order == std::vector{1, 2}));
}

TEST_CASE_FIXTURE(StreamRig, "after a half-close the other direction goes on") {
    open();
    server->collect();
    client->collect();
    const Outcome shut;
    const Outcome late;
    client->write("request");
    client->shutdown(shut.completion());
    client->write("late", late.completion());
    CHECK(late.calls() == 0);
    CHECK_SUCCESS(await(shut));
    check_error(await(late), std::errc::broken_pipe);
    check_error(await_end(*server), Errc::end_of_stream);

    server->write("reply to " + server->bytes);
    server->close();
    check_error(await_end(*client), Errc::end_of_stream);
    CHECK(client->bytes == "reply to request");
    CHECK_SUCCESS(await(client->closed));
    CHECK_SUCCESS(await(server->closed));
    CHECK(server->ends.size() == 1);
}

TEST_CASE_FIXTURE(StreamRig, "a stream that is not read holds its writer back, and loses nothing") {
    open();
    server->collect();
    server->read_stop();
    const Outcome written;
    client->write(pattern(8 * MiB), written.completion());
    run_for(200ms);
    CHECK(written.calls() == 0);
    CHECK(client->endpoint().queued_bytes() > 4 * MiB);
    CHECK(server->bytes.empty());
    server->collect();
    client->close();
    check_error(await_end(*server), Errc::end_of_stream);
    CHECK((server->bytes == pattern(8 * MiB)));
}

TEST_CASE_FIXTURE(StreamRig, "a reader that starts after the end still hears it") {
    open();
    SUBCASE("a close") {
        client->close();
        CHECK_SUCCESS(await(server->closed));
        server->collect();
        check_error(await_end(*server), Errc::end_of_stream);
    }
    SUBCASE("an abort") {
        client->abort();
        CHECK(await(server->closed));
        server->collect();
        CHECK(await_end(*server).code() == server->closed.error().code());
    }
}

TEST_CASE_FIXTURE(StreamRig, "a refused write ends the stream, so that the reader sees no gap and no clean end") {
    client_options.max_queued_bytes = 100 * KiB;
    open();
    const Outcome refused;
    const std::string data = pattern(2 * MiB);
    client->write(data.substr(0, MiB)); // the oldest does not count
    client->write(data.substr(MiB));
    client->write("one too many", refused.completion());
    check_error(await(refused), std::errc::no_buffer_space);
    server->collect();
    client->write("after the gap");
    CHECK(await_end(*server) != Errc::end_of_stream);
    CHECK(data.starts_with(server->bytes));
    check_error(await(client->closed), std::errc::no_buffer_space);
}

TEST_CASE_FIXTURE(Rig, "a stream's callbacks may capture it, and are freed with the connection") {
    const Pair pair = connect();
    auto token = std::make_shared<int>();
    const std::weak_ptr<int> watch = token;
    {
        const Stream stream(pair.server);
        stream.read_start([stream, token](const Error&, Buffer) {});
        stream.on_close([stream, kept = std::move(token)](const Error&) {});
    }
    SUBCASE("when the peer closes") {
        pair.client.close();
    }
    SUBCASE("when the session is destroyed") {
        server_session.reset();
    }
    run_until([&] { return watch.expired(); });
}

TEST_CASE_FIXTURE(Rig, "a stream needs the framed protocol") {
    const Pair pair = connect_plain();
    check_error(thrown_by([&] { static_cast<void>(Stream(pair.client)); }), std::errc::not_supported, {"framed"});
    check_error(thrown_by([] { Stream().write("x"); }), Errc::closed, {"empty"});
}
