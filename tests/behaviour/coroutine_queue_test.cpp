// Coroutines and the endpoint's one queue.

#include "support/coroutine_rig.hpp"

using namespace test;

namespace {

struct SmallQueueRig : CoroutineRig {
    SmallQueueRig() { client_options.max_queued_bytes = 64 * KiB; }
};

} // namespace

TEST_CASE_FIXTURE(SmallQueueRig, "awaited operations and calls behind a refusal fail, until it has been told") {
    const Pair pair = connect();
    std::string memory(40 * KiB, '.');
    const Region region = server_session->expose(memory, Access::write);
    const RemoteKey key = region.key(pair.server);
    int commits = 0;
    Calls(pair.server).serve([&](const Call& call) {
        ++commits;
        call.reply();
    });
    const coro::Calls calls{coro::Endpoint(pair.client)};
    const coro::Endpoint& owner = calls.endpoint();
    const std::string data = pattern(memory.size());
    play([&]() -> coro::Task<> {
        std::vector<coro::Pending<>> writes;
        writes.reserve(8);
        for (int count = 0; count < 8; ++count) writes.push_back(owner.write(key, data));
        auto flushed = owner.flush();
        const Error of_commit = co_await failure_of(calls.call(1, "commit"));
        check_error(of_commit, std::errc::no_buffer_space);
        const Error of_flush = co_await failure_of(std::move(flushed));
        check_error(of_flush, std::errc::no_buffer_space);
        const Error of_writes = co_await failure_of(coro::when_all(std::move(writes)));
        check_error(of_writes, std::errc::no_buffer_space);
        co_await owner.write(key, data);
        co_await calls.call(1, "commit");
    });
    CHECK(commits == 1);
}

TEST_CASE_FIXTURE(SmallQueueRig, "a loop that awaits each send, or a drain behind it, is never refused") {
    const Pair pair = connect();
    const coro::Endpoint server(pair.client);
    constexpr std::size_t count = 40;
    const auto message = [](std::size_t number) { return pattern(number % 4 == 0 ? 200 * KiB : 20 * KiB, number); };
    bool drains = false;
    SUBCASE("each send") {}
    SUBCASE("a drain") {
        drains = true;
    }
    const auto send_all = [&]() -> coro::Task<> {
        std::vector<coro::Pending<>> sends;
        for (std::size_t number = 0; number < count; ++number) {
            sends.push_back(server.send(message(number)));
            if (drains) {
                co_await server.drain();
            } else {
                co_await sends.back();
            }
        }
        co_await coro::when_all(std::move(sends));
    };
    const coro::Task<> sender = send_all();
    run_for(20ms);
    CHECK_FALSE(sender.is_done());
    pair.server.collect();
    CHECK_SUCCESS(finish(sender));
    await_messages(pair.server, count);
    for (std::size_t number = 0; number < count; ++number) CHECK((pair.server.messages[number] == message(number)));
}

TEST_CASE_FIXTURE(SmallQueueRig, "an awaited drain can time out, and throws when the connection ends") {
    const Pair pair = connect();
    const coro::Endpoint server(pair.client);
    play([&]() -> coro::Task<> {
        const auto first = server.send(pattern(MiB));
        const auto second = server.send(pattern(MiB));
        const Error too_long = co_await failure_of(coro::with_timeout(server, 1ms, server.drain()));
        check_error(too_long, std::errc::timed_out);
        auto room = server.drain();
        client_session->on_log([](std::string_view /*of the sends*/) {});
        server.abort();
        const Error ended = co_await failure_of(std::move(room));
        check_error(ended, std::errc::connection_aborted);
    });
}

TEST_CASE_FIXTURE(CoroutineRig, "a loop that drains after each message gets all that came before the end") {
    const Pair pair = connect();
    for (const char* text : {"1", "2", "3"}) pair.client.send(text);
    const Outcome flushed;
    pair.client.flush(flushed.completion());
    CHECK_SUCCESS(await(flushed));
    const coro::Endpoint client(pair.server);
    client.abort_operations();
    std::string all;
    const auto receive_all = [&]() -> coro::Task<> {
        while (true) {
            const Buffer message = co_await client.recv();
            all += message.text();
            co_await client.drain();
        }
    };
    check_error(finish(receive_all()), std::errc::connection_aborted);
    CHECK(all == "123");
}
