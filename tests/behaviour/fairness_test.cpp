// Completions and arrivals take turns, whatever the callbacks do.

#include "support/subscriber.hpp"

using namespace test;

namespace {

/// Starts an operation from the callback of the last one, until it is stopped or has made `limit` of them.
struct Chain {
    static constexpr std::size_t limit = 200'000;

    void start_next() {
        start([this](const Error&) {
            is_running = !is_stopped && ++length < limit;
            if (is_running) start_next();
        });
    }

    std::function<void(Completion)> start;
    std::size_t length = 0;
    bool is_stopped = false;
    bool is_running = true;
};

} // namespace

TEST_CASE_FIXTURE(Rig, "an endpoint that starts each send from the callback of the last still receives") {
    server_options.max_message_size = KiB;
    const Pair pair = connect();
    pair.server.recv([](Buffer) {});
    std::string message = "x";
    SUBCASE("sends that succeed") {}
    SUBCASE("sends that are refused") {
        message = pattern(2 * KiB);
    }
    pair.server.send("waiting");
    const Outcome arrived;
    pair.server.flush(arrived.completion());
    CHECK_SUCCESS(await(arrived));

    Chain chain{[&](Completion done) { pair.client.send(message, std::move(done)); }};
    pair.client.recv([&](Buffer) { chain.is_stopped = true; });
    chain.start_next();
    run_until([&] { return !chain.is_running; });
    CHECK(chain.length <= 512);
}

TEST_CASE_FIXTURE(Rig, "a backlog of messages does not keep a send's callback waiting") {
    const Pair pair = connect();
    constexpr std::size_t backlog = 400;
    for (std::size_t count = 0; count < backlog; ++count) pair.server.send("x");
    const Outcome arrived;
    pair.server.flush(arrived.completion());
    CHECK_SUCCESS(await(arrived));

    std::size_t received = 0;
    std::optional<std::size_t> received_before_callback;
    pair.client.recv([&](Buffer) {
        if (++received > 1) return;
        // A refusal is ready at once on every transport.
        pair.client.write(RemoteKey(1, 1, 1), "too long", [&](const Error&) { received_before_callback = received; });
    });
    run_until([&] { return received == backlog && received_before_callback; });
    CHECK(*received_before_callback < 10);
}

TEST_CASE_FIXTURE(Rig, "a group member that starts each send from the callback of the last still receives") {
    drop_secret();
    const Group group = server_session->join(own_group(), {.network_interface = host});
    Chain chain{[&](Completion done) { group.send("to itself", std::move(done)); }};
    group.recv([&](Buffer, const std::string&) { chain.is_stopped = true; });
    chain.start_next();
    run_until([&] { return !chain.is_running; });
    CHECK(chain.length < Chain::limit);
}
