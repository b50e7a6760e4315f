#include "support/calls_rig.hpp"
#include "support/process.hpp"

#include <uvrdma/coro.hpp>

using namespace test;

namespace {

constexpr std::size_t timeouts_per_round = 1000;

/// Runs 100 rounds, and checks that the heap is no larger after the last than after the tenth.
void check_flat(const std::function<void()>& round) {
    std::size_t warm = 0;
    for (int count = 1; count <= 100; ++count) {
        round();
        if (count == 10) warm = heap_in_use();
    }
    const std::size_t last = heap_in_use();
    MESSAGE("heap after 10,000 timeouts: ", warm / KiB, " KiB; after 100,000: ", last / KiB, " KiB");
    CHECK(last < warm + 180 * KiB); // two bytes for each
}

template <class T> coro::Task<> count_timeout(coro::Pending<T> operation, std::size_t& count) {
    try {
        co_await operation;
    } catch (const Error& error) {
        if (error == std::errc::timed_out) ++count;
    }
}

} // namespace

TEST_CASE_FIXTURE(CallsRig, "100,000 calls that time out leave memory flat") {
    open();
    SUBCASE("the server reads nothing") {
        server.endpoint().pause();
    }
    SUBCASE("the server keeps each call until it is cancelled") {
        server.serve([](const Call& served) { served.on_cancel([served](const Error&) {}); });
    }
    check_flat([&] {
        std::size_t count = 0;
        const auto note = [&count](const Error& error, Buffer) { count += error == std::errc::timed_out ? 1 : 0; };
        for (std::size_t number = 0; number < timeouts_per_round; ++number) {
            client.call(7, pattern(100), note, {.timeout = 1ms * (1 + number % 8)});
        }
        run_until([&] { return count == timeouts_per_round; });
    });
    asked.clear();
    server.serve(nullptr);
    server.endpoint().resume();
    check_calls_work();
}

TEST_CASE_FIXTURE(Rig, "100,000 receives and accepts that time out leave memory flat") {
    const coro::Endpoint own(connect().server);
    const coro::Listener listener(*server_session, host + ":0", server_options);
    const auto patient = own.recv(); // the others queue behind it
    check_flat([&] {
        std::size_t count = 0;
        for (std::size_t number = 0; number < timeouts_per_round / 2; ++number) {
            count_timeout(coro::with_timeout(own, 1ms, own.recv()), count).detach();
            count_timeout(coro::with_timeout(own, 1ms, listener.accept()), count).detach();
        }
        run_until([&] { return count == timeouts_per_round; });
        run_for(1ms); // libuv frees the timers in its next turn
    });
}
