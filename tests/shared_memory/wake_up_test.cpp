// Nothing but the peer wakes a side here, so one lost wake-up stops the traffic for good.

#include "shared_memory/local_rig.hpp"

#include <future>
#include <random>
#include <thread>

using namespace test;

namespace {

/// Spins for up to a few microseconds, which is about how long the peer takes to fall asleep.
class Dawdler {
public:
    explicit Dawdler(unsigned seed) : dice_(seed) {}

    void pause() {
        const std::uint64_t longest_ns = std::uint64_t{64} << dice_() % 8;
        const std::uint64_t end_ns = uv_hrtime() + dice_() % longest_ns;
        while (uv_hrtime() < end_ns) {}
    }

private:
    std::minstd_rand dice_;
};

/// Serves one client on a thread of its own, until that client has gone.
class ServerThread {
public:
    using OnMessage = std::function<void(const Endpoint&, Buffer)>;

    ServerThread(const SessionOptions& options, const OnMessage& on_message) {
        std::promise<std::string> listening;
        std::future<std::string> found = listening.get_future();
        thread_ = std::jthread(serve, options, on_message, std::move(listening));
        address = found.get();
    }

    std::string address;

private:
    static void serve(const SessionOptions& options, const OnMessage& on_message, std::promise<std::string> listening) {
        uv_loop_t loop;
        uv_loop_init(&loop);
        Session session(&loop, options);
        Dawdler dawdler(2);
        const auto on_client = [&](const Endpoint& client) {
            client.recv([&, client](Buffer message) {
                dawdler.pause();
                on_message(client, std::move(message));
            });
            client.on_close([&](const Error&) { session.close(); });
        };
        listening.set_value(session.listen("127.0.0.1:0", on_client).address());
        uv_run(&loop, UV_RUN_DEFAULT);
        uv_loop_close(&loop);
    }

    std::jthread thread_;
};

/// Fails once `count` has stood still for a long time.
void await_count(Rig& rig, const std::size_t& count, std::size_t total) {
    while (count < total) {
        const std::size_t before = count;
        rig.run_within([&] { return count == total; }, 20s);
        REQUIRE_MESSAGE(count > before, "the traffic has stopped");
    }
}

} // namespace

TEST_CASE("a million messages with random pauses lose no wake-up") {
    SessionOptions options;
    SUBCASE("sleeping at once") {}
    SUBCASE("sleeping after a moment of polling") {
        options.busy_poll = 2us;
    }
    constexpr std::size_t total = 250'000; // round trips of two messages, in each of two subcases
    const ServerThread server(options, [](const Endpoint& client, Buffer message) { client.send(std::move(message)); });
    LocalRig rig(options);
    Side& side = rig.call(server.address);
    REQUIRE(side.shares_memory());

    Dawdler dawdler(1);
    std::size_t count = 0;
    side.recv([&](Buffer echo) {
        if (echo.text() != std::to_string(count)) return;
        ++count;
        dawdler.pause();
        if (count < total) side.send(std::to_string(count));
    });
    side.send("0");
    await_count(rig, count, total);
}

TEST_CASE("a writer whose ring is full loses no wake-up") {
    const SessionOptions options{.receive_budget = 64 * KiB}; // the rings cannot grow
    constexpr std::size_t total = 100'000;
    std::size_t intact = 0;
    const ServerThread server(options, [&intact](const Endpoint& client, Buffer message) {
        if (is_pattern(message, message.size())) ++intact;
        if (intact == total) client.send("all are here");
    });
    LocalRig rig(options);
    Side& side = rig.call(server.address);
    REQUIRE(side.shares_memory());

    Dawdler dawdler(1);
    std::minstd_rand dice(3);
    std::size_t count = 0;
    std::function<void()> send_next = [&] {
        const std::size_t size = dice() % (20 * KiB);
        dawdler.pause();
        side.send(pattern(size, size), [&](const Error& error) {
            if (error) return;
            ++count;
            if (count < total) send_next();
        });
    };
    side.collect();
    send_next();
    await_count(rig, count, total);
    rig.await_messages(side, 1);
}
