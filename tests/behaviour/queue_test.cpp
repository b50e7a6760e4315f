// What counts against max_queued_bytes, what a refusal holds back, and drain.

#include "support/subscriber.hpp"

#include <algorithm>

using namespace test;

namespace {

constexpr std::size_t limit = 64 * KiB;

/// Its client has a small queue, and a key to the server's memory. The server reads nothing until it is told to.
struct QueueRig : Rig {
    Pair connect_with_limit() {
        client_options.max_queued_bytes = limit;
        return connect();
    }

    /// Sends two messages that leave no room, and wait for the server.
    void fill() const {
        client.send(pattern(MiB));
        client.send(pattern(MiB));
    }

    const Pair pair = connect_with_limit();
    Side& server = pair.server;
    Side& client = pair.client;
    Buffer memory = server_session->allocate(MiB);
    const Region region = server_session->expose(memory.bytes(), Access::read_write);
    const RemoteKey key = region.key(server);
};

} // namespace

TEST_CASE_FIXTURE(QueueRig, "the oldest operation does not count, and one of any size is admitted below the limit") {
    client.write(key, pattern(MiB));
    client.send("written");
    client.send(pattern(MiB));
    CHECK(client.queued_bytes() > 2 * MiB);
    const Outcome refused;
    client.send("one more", refused.completion());
    check_error(await(refused), std::errc::no_buffer_space, {"max_queued_bytes", client.peer_address()});
    server.collect();
    await_messages(server, 2);
    CHECK(is_pattern(memory, 1));
    run_until([&] { return client.queued_bytes() == 0; });
    check_works(pair);
}

TEST_CASE_FIXTURE(QueueRig, "borrowed memory does not count, and all that the library holds does") {
    const std::string data = pattern(limit);
    std::string target(limit, '.');
    const std::vector<Segment> segments(limit / 16, {0, 0, 1});
    std::function<void(const Outcome&)> start;
    bool counts = true;
    SUBCASE("a borrowed message") {
        start = [&](const Outcome& done) { client.send(borrow(data), done.completion()); };
        counts = false;
    }
    SUBCASE("a borrowed part of a gather") {
        start = [&](const Outcome& done) { client.write(key, gather("head", borrow(data)), done.completion()); };
        counts = false;
    }
    SUBCASE("the borrowed target of a read") {
        start = [&](const Outcome& done) { client.read(key, borrow(target), done.completion()); };
        counts = false;
    }
    SUBCASE("a copy") {
        start = [&](const Outcome& done) { client.write(key, data, done.completion()); };
    }
    SUBCASE("a moved object") {
        start = [&](const Outcome& done) { client.send(std::string(data), done.completion()); };
    }
    SUBCASE("a moved part of a gather") {
        start = [&](const Outcome& done) { client.write(key, gather("head", std::string(data)), done.completion()); };
    }
    SUBCASE("the new buffer of a read") {
        start = [&](const Outcome& done) { client.read(key.slice(0, limit), done.read_completion()); };
    }
    SUBCASE("the list of a batch") {
        start = [&](const Outcome& done) { client.write_many(key, borrow(data), segments, done.completion()); };
    }
    const std::vector<Outcome> outcomes(8);
    for (const Outcome& outcome : outcomes) start(outcome);
    server.collect();
    for (const Outcome& outcome : outcomes) await(outcome);
    const auto is_refused = [](const Outcome& outcome) { return outcome.error() == std::errc::no_buffer_space; };
    CHECK(std::ranges::count_if(outcomes, is_refused) == (counts ? 6 : 0));
}

TEST_CASE_FIXTURE(QueueRig, "the fixed cost of operations fills the queue too") {
    const std::vector<Outcome> empty(200);
    for (const Outcome& outcome : empty) client.send({}, outcome.completion());
    CHECK_SUCCESS(await(empty[limit / 512]));
    check_error(await(empty[limit / 512 + 1]), std::errc::no_buffer_space);
}

TEST_CASE_FIXTURE(QueueRig, "nothing overtakes a refusal, until just before its callback runs") {
    server.collect();
    const std::vector<Outcome> behind(4);
    const Outcome retried;
    const auto retry = [&](const Error& error) {
        check_error(error, std::errc::no_buffer_space, {"are queued"});
        client.drain([&](const Error&) { client.write_and_notify(key, "data", "retried", retried.completion()); });
    };
    client.write(key, pattern(limit));
    client.write(key, pattern(limit));
    client.write(key, "data", retry);
    // A flush needs no room. It would confirm the write that was refused.
    client.flush(behind[0].completion());
    client.send("behind", behind[1].completion());
    client.read(key.slice(0, 1), behind[2].read_completion());
    client.fetch_add(key, 1, [done = behind[3]](const Error& error, std::uint64_t) { done.completion()(error); });
    for (const Outcome& outcome : behind) check_error(await(outcome), std::errc::no_buffer_space, {"overtake"});
    CHECK_SUCCESS(await(retried));
    await_messages(server, 1);
    CHECK(server.messages.front() == "retried");
    CHECK(memory.text().starts_with("data"));
}

TEST_CASE_FIXTURE(Rig, "queued_bytes shows no room while a refusal holds everything back") {
    client_options.max_queued_bytes = 1200; // four tiny messages fill it, and need only two frames
    const Pair pair = connect();
    check_works(pair);
    const Endpoint& client = pair.client;
    const Outcome refused;
    const Outcome behind;
    // These callbacks are due together. The first has a send refused, and by the last the queue is nearly empty.
    client.send("x", [&](const Error&) {
        client.send("x", [](const Error&) {});
        client.send("x", refused.completion());
    });
    client.send("x", [](const Error&) {});
    client.send("x", [](const Error&) {});
    client.send("x", [&](const Error&) {
        CHECK(refused.calls() == 0);
        CHECK(client.queued_bytes() == 1200);
        client.send("behind", behind.completion());
    });
    check_error(await(behind), std::errc::no_buffer_space, {"overtake"});
}

TEST_CASE_FIXTURE(QueueRig, "a small message with no callback does not pass a refusal, but ends the connection") {
    server.collect();
    client.write(key, pattern(limit));
    client.write(key, pattern(limit));
    client.write(key, "data", [](const Error&) {});
    client.send("written");
    check_error(await(client.closed), std::errc::no_buffer_space);
    CHECK(await(server.closed));
    CHECK(server.messages.empty());
}

TEST_CASE_FIXTURE(QueueRig, "drain calls back once the queue is at most half full, and never inside the call") {
    const Outcome at_once;
    client.drain(at_once.completion());
    CHECK(at_once.calls() == 0);
    CHECK_SUCCESS(await(at_once));

    fill();
    const Outcome drained;
    client.drain(drained.completion());
    run_for(50ms);
    CHECK(drained.calls() == 0);
    server.collect();
    CHECK_SUCCESS(await(drained));
    CHECK(client.queued_bytes() < 2 * MiB);
    check_error(thrown_by([&] { client.drain({}); }), std::errc::invalid_argument, {"callback"});
}

TEST_CASE_FIXTURE(QueueRig, "producers that wait for drain are never refused, and take turns") {
    constexpr std::size_t rounds = 30;
    std::string order;
    std::function<void(char)> produce = [&](char name) {
        client.drain([&, name](const Error& error) {
            REQUIRE_MESSAGE(!error, error);
            order += name;
            client.send(std::string(limit, name));
            if (order.size() + 3 <= 3 * rounds) produce(name);
        });
    };
    for (const char name : {'a', 'b', 'c'}) produce(name);
    server.collect();
    await_messages(server, 3 * rounds);
    for (std::size_t index = 0; index < order.size(); ++index) CHECK(order[index] == "abc"[index % 3]);
    CHECK(client.is_open());
}

TEST_CASE_FIXTURE(QueueRig, "drain tells of the end, before on_close") {
    fill();
    const Outcome drained;
    client.drain(drained.completion());
    bool is_graceful = false;
    SUBCASE("a close") {
        client.close();
        server.collect();
        is_graceful = true;
    }
    SUBCASE("a failure") {
        server.abort();
    }
    await(client.closed);
    CHECK(drained.error());
    CHECK((drained.error() == Errc::closed) == is_graceful);
    const Outcome late;
    client.drain(late.completion());
    CHECK(await(late).code() == drained.error().code());
}

TEST_CASE_FIXTURE(QueueRig, "drains have a limit, and go with their session") {
    fill();
    const auto token = std::make_shared<int>();
    for (int count = 0; count < 1024; ++count) client.drain([token, own = Endpoint(client)](const Error&) {});
    const Outcome too_many;
    client.drain(too_many.completion());
    check_error(await(too_many), std::errc::no_buffer_space, {"1024 drains"});
    client_session.reset();
    CHECK(token.use_count() == 1);
}

TEST_CASE_FIXTURE(Rig, "a group's sender that waits for drain is never refused") {
    drop_secret();
    const Group group =
        client_session->join(own_group(), {.network_interface = host, .send_only = true, .max_queued_bytes = 4 * KiB});
    int started = 0;
    int sent = 0;
    const std::function<void(const Error&)> send_two = [&](const Error& error) {
        REQUIRE_MESSAGE(!error, error);
        for (int count = 0; count < 2; ++count) group.send(pattern(500), [&](const Error& fault) { sent += !fault; });
        started += 2;
        if (started < 100) group.drain(send_two);
    };
    group.drain(send_two);
    run_until([&] { return sent == 100; });
}
