// What the steady state allocates. This program's malloc counts its calls.

#include "support/polling.hpp"
#include "support/process.hpp"
#include "support/rig.hpp"

#include <uvrdma/coro.hpp>

#include <atomic>

using namespace test;

namespace {

std::atomic<std::size_t> allocations;

const std::array<std::byte, 64> small_message{};

coro::Task<> bounce(coro::Endpoint server, std::size_t count, std::set<const void*>& depths) {
    for (; count > 0; --count) {
        co_await server.send(small_message);
        co_await server.recv();
        depths.insert(__builtin_frame_address(0));
    }
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* malloc(std::size_t size) noexcept {
    ++allocations;
    return __libc_malloc(size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEST_CASE("in the steady state, a 64-byte message takes no heap allocation") {
    SessionOptions options;
    SUBCASE("sleeping") {}
    SUBCASE("polling") {
        options.busy_poll = longer_than_any_test;
    }
    Rig rig(options);
    const Listener listener = rig.listen();
    const Pair pair = rig.connect(listener);
    listener.close(); // it would look at the machine's addresses now and then
    const std::size_t round = setting().scaled(10'000, 1000);
    std::size_t count = 0;
    std::array<std::size_t, 3> readings{};
    pair.server.recv([&](Buffer) { pair.server.send(small_message); });
    pair.client.recv([&](Buffer) {
        if (++count % round == 0) readings.at(count / round) = allocations;
        if (count < 2 * round) pair.client.send(small_message, [](const Error&) {});
    });
    pair.client.send(small_message);
    rig.run_until([&] { return count == 2 * round; }, 300s);
    CHECK(readings[1] > 0);
    CHECK(readings[2] == readings[1]);
    CHECK(stays_awake(rig) == (options.busy_poll == longer_than_any_test));
}

TEST_CASE_FIXTURE(Rig, "a million awaited round trips use constant memory and stack") {
    const Pair pair = connect();
    pair.server.recv([&](Buffer) { pair.server.send(small_message); });
    const coro::Endpoint server(pair.client);
    std::set<const void*> depths;
    const auto run = [&](std::size_t count) {
        const auto task = bounce(server, count, depths);
        run_until([&] { return task.is_done(); }, 600s);
        CHECK_SUCCESS(task.error());
        return heap_in_use();
    };
    const std::size_t before = run(1000);
    const std::size_t after = run(setting().scaled(1'000'000, 5000));
    MESSAGE("heap before and after: ", before, " and ", after, " bytes; stack depths seen: ", depths.size());
    CHECK(after < before + 16 * KiB);
    CHECK(depths.size() < 8); // one for each way in which the loop can come to a callback
}
