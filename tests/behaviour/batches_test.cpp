#include "support/rig.hpp"

#include <uvrdma/coro.hpp>

#include <algorithm>
#include <numeric>
#include <random>

using namespace test;

namespace {

/// Sends each of `count` pages to a random one.
std::vector<Segment> shuffled_pages(std::size_t count, std::size_t size) {
    std::vector<std::size_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::mt19937(static_cast<std::uint32_t>(count)));
    std::vector<Segment> pages(count);
    for (std::size_t index = 0; index < count; ++index) pages[index] = {index * size, order[index] * size, size};
    return pages;
}

/// What `remote` holds after a write of the segments.
std::string after_writing(std::string remote, std::string_view local, const std::vector<Segment>& segments) {
    for (const auto& [here, there, size] : segments) remote.replace(there, size, local.substr(here, size));
    return remote;
}

struct BatchRig : Rig {
    void expose(std::size_t size) {
        memory.assign(size, '.');
        region = server_session->expose(memory, Access::read_write);
        key = region.key(pair.server);
    }

    Pair pair = connect();
    std::string memory;
    Region region;
    RemoteKey key;
};

coro::Task<> there_and_back(coro::Endpoint owner, RemoteKey key, std::string& result) {
    const std::string letters = "abcdef";
    const std::vector<Segment> swapped{{0, 3, 3}, {3, 0, 3}};
    co_await owner.write_many(key, borrow(letters), swapped);
    const std::vector<Segment> ends{{.local = 0, .remote = 5, .size = 1}, {.local = 2, .remote = 0, .size = 1}};
    co_await owner.read_many(key, borrow(result), ends);
}

} // namespace

TEST_CASE_FIXTURE(BatchRig, "thousands of pages are written and read as one operation each") {
    const std::size_t count = setting().scaled(20'000, 2100);
    const std::size_t page = setting().scaled(8 * KiB, 1000);
    expose(count * page);
    std::string ordinary(memory.size(), '\0');
    Buffer allocated;
    std::span<std::byte> local = std::as_writable_bytes(std::span(ordinary));
    SUBCASE("in ordinary memory") {}
    SUBCASE("in memory from allocate") {
        allocated = client_session->allocate(memory.size());
        local = allocated.bytes();
    }
    fill_pattern(local, 1);
    std::vector<Segment> pages = shuffled_pages(count, page);
    const std::string expected = after_writing(memory, pattern(memory.size()), pages);
    bool was_in_place = false;
    pair.server.recv([&](Buffer) { was_in_place = memory == expected; });
    const Outcome written;
    pair.client.write_many(key, borrow(local), pages, written.completion());
    pages.assign(count, {}); // the list has been copied
    CHECK_SUCCESS(await(written));
    pair.client.send("written");
    run_until([&] { return pair.server.counters().messages_received == 1; });
    CHECK(was_in_place);

    fill_pattern(local, 2);
    const Outcome read;
    pair.client.read_many(key, borrow(local), shuffled_pages(count, page), read.completion());
    CHECK_SUCCESS(await(read));
    CHECK(is_pattern(local, 1));
    CHECK(written.calls() == 1);
    CHECK(pair.client.counters().bytes_written == memory.size());
    CHECK(pair.client.counters().bytes_read == memory.size());
    CHECK(pair.client.queued_bytes() == 0);
}

TEST_CASE_FIXTURE(BatchRig,
                  "segments may be empty, adjacent or longer than one request, and a later message sees them") {
    expose(2 * MiB);
    const std::string local = pattern(2 * MiB);
    const std::vector<Segment> segments{
        {2 * MiB, 2 * MiB, 0}, {0, 10, 5}, {5, 15, 7}, {12, 30, 1}, {20, 31, 9000}, {1, 1, 0}, {7, 10'000, MiB + 99},
    };
    const std::string expected = after_writing(memory, local, segments);
    bool was_in_place = false;
    pair.server.recv([&](Buffer) { was_in_place = memory == expected; });
    const Outcome written;
    pair.client.write_many(key, borrow(local), segments, written.completion());
    pair.client.send("written");
    std::string read_back(local.size(), '.');
    const Outcome read;
    pair.client.read_many(key, borrow(read_back), segments, read.completion());
    CHECK_SUCCESS(await(read));
    CHECK_SUCCESS(await(written));
    run_until([&] { return pair.server.counters().messages_received == 1; });
    CHECK(was_in_place);
    CHECK((read_back == local.substr(0, 7 + MiB + 99) + std::string(MiB - 106, '.')));

    const std::array<Outcome, 2> empty;
    pair.client.write_many(key, borrow(local), {}, empty[0].completion());
    pair.client.read_many(key, borrow(read_back), {}, empty[1].completion());
    for (const Outcome& outcome : empty) CHECK_SUCCESS(await(outcome));
}

TEST_CASE_FIXTURE(BatchRig, "a bad segment fails its whole batch before anything moves, and is named") {
    expose(100);
    std::string local(50, 'x');
    const std::vector<std::pair<Segment, std::string>> cases{
        {{41, 0, 10}, "local offset 41"},
        {{0, 91, 10}, "remote offset 91"},
        {{51, 0, 0}, "local offset 51"},
        {{UINT64_MAX, 0, 2}, "local offset"},
        {{0, UINT64_MAX - 4, 10}, "remote offset"},
        {{1, 1, UINT64_MAX}, "local offset 1"},
    };
    for (const auto& [bad, words] : cases) {
        const std::vector<Segment> segments{{0, 0, 10}, {40, 90, 10}, bad, {20, 20, 10}};
        const std::array<Outcome, 2> outcomes;
        pair.client.write_many(key, borrow(local), segments, outcomes[0].completion());
        pair.client.read_many(key, borrow(local), segments, outcomes[1].completion());
        CHECK(outcomes[0].calls() == 0);
        for (const Outcome& outcome : outcomes) {
            check_error(await(outcome), std::errc::result_out_of_range, {"segment 2 ", words});
        }
    }
    const Outcome forbidden;
    const RemoteKey read_only(key.address(), key.rkey(), key.size(), Access::read);
    pair.client.write_many(read_only, borrow(local), std::array{Segment{0, 0, 1}}, forbidden.completion());
    check_error(await(forbidden), std::errc::permission_denied);
    check_works(pair);
    CHECK(memory == std::string(100, '.'));
    CHECK(local == std::string(50, 'x'));
}

TEST_CASE_FIXTURE(BatchRig, "a batch that fails halfway has one callback, after which its memory is left alone") {
    expose(2 * MiB);
    std::vector<Segment> pages = shuffled_pages(256, 8 * KiB);
    // The key claims more than the owner has exposed, so that only the owner sees the fault.
    const RemoteKey too_wide(key.address(), key.rkey(), 8 * MiB);
    pages[128].remote = 7 * MiB;
    std::string local(2 * MiB, 'x');
    const std::span<char> lent(local);
    int calls = 0;
    Error result;
    pair.client.read_many(too_wide, borrow(lent), pages, [&](const Error& error) {
        ++calls;
        result = error;
        std::ranges::fill(lent, '?');
    });
    CHECK(await(pair.client.closed));
    CHECK(await(pair.server.closed));
    CHECK(result);
    CHECK(calls == 1);
    CHECK((local == std::string(2 * MiB, '?')));
}

TEST_CASE_FIXTURE(BatchRig, "an abort ends a batch with one callback") {
    expose(2 * MiB);
    const std::string local = pattern(2 * MiB);
    const Outcome written;
    pair.client.write_many(key, borrow(local), shuffled_pages(2048, KiB), written.completion());
    pair.client.abort();
    await(pair.client.closed);
    check_error(written.error(), std::errc::connection_aborted);
    CHECK(written.calls() == 1);
}

TEST_CASE_FIXTURE(BatchRig, "a coroutine writes and reads batches") {
    expose(6);
    std::string result = "???";
    const auto task = there_and_back(coro::Endpoint(pair.client), key, result);
    run_until([&] { return task.is_done(); });
    CHECK_SUCCESS(task.error());
    CHECK(memory == "defabc");
    CHECK(result == "c?d");
}
