#include "support/rig.hpp"

#include <set>

using namespace test;

namespace {

struct AtomicRig : Rig {
    struct Result {
        Error error;
        std::uint64_t old_value;
    };

    static bool has_atomics() { return setting().has_atomics(); }

    Result run(const std::function<void(Callback<void(const Error&, std::uint64_t)>)>& start) {
        std::optional<Result> result;
        start([&](const Error& error, std::uint64_t old_value) { result = {error, old_value}; });
        CHECK_FALSE(result.has_value());
        run_until([&] { return result.has_value(); });
        return *result;
    }

    Result add(const RemoteKey& target, std::uint64_t amount) {
        return run([&](auto done) { pair.client.fetch_add(target, amount, std::move(done)); });
    }

    Result swap(const RemoteKey& target, std::uint64_t expected, std::uint64_t desired) {
        return run([&](auto done) { pair.client.compare_swap(target, expected, desired, std::move(done)); });
    }

    std::array<std::uint64_t, 3> numbers{1, 0, 3};
    Region region = server_session->expose(numbers, Access::read_write);
    Listener listener = listen();
    Pair pair = connect(listener);
    RemoteKey key = region.key(pair.server).slice(8, 8);
};

} // namespace

TEST_CASE_FIXTURE(AtomicRig, "atomics give the old value and touch one number, or else are not supported") {
    if (!has_atomics()) {
        check_error(add(key, 1).error, std::errc::not_supported, {"atomics"});
        check_error(swap(key, 0, 1).error, std::errc::not_supported);
        check_works(pair);
        return;
    }
    constexpr std::uint64_t wide = 0x01020304ffffffff;
    CHECK(add(key, wide).old_value == 0);
    CHECK(add(key, 1).old_value == wide);
    CHECK(swap(key, wide, 7).old_value == wide + 1);
    CHECK(numbers[1] == wide + 1);
    CHECK(swap(key, wide + 1, 7).old_value == wide + 1);
    CHECK(add(key, UINT64_MAX).old_value == 7);
    CHECK((numbers == std::array<std::uint64_t, 3>{1, 6, 3}));

    pair.client.write(key, std::as_bytes(std::span(numbers).last(1)));
    CHECK(add(key, 0).old_value == 3); // it sees the write before it
}

TEST_CASE_FIXTURE(AtomicRig, "eight clients each add 1 to a counter 10,000 times, and the sum is exact") {
    const std::size_t each = setting().scaled(10'000, 500);
    std::set<std::uint64_t> seen;
    std::size_t refused = 0;
    for (int count = 0; count < 8; ++count) {
        const Pair own = connect(listener);
        for (std::size_t index = 0; index < each; ++index) {
            own.client.fetch_add(key, 1, [&](const Error& error, std::uint64_t old_value) {
                if (error == std::errc::not_supported) {
                    ++refused;
                    return;
                }
                CHECK_SUCCESS(error);
                REQUIRE(seen.insert(old_value).second);
            });
        }
    }
    run_until([&] { return seen.size() + refused == 8 * each; }, 300s);
    CHECK(numbers[1] == (has_atomics() ? 8 * each : 0));
}

TEST_CASE_FIXTURE(AtomicRig, "a misaligned, short or read-only atomic is refused before it reaches the wire") {
    const RemoteKey all = region.key(pair.server);
    check_error(add(all.slice(4, 8), 1).error, std::errc::invalid_argument, {"misaligned"});
    check_error(swap(all.slice(1, 8), 0, 1).error, std::errc::invalid_argument, {"misaligned"});
    check_error(add(all.slice(0, 7), 1).error, std::errc::result_out_of_range);
    for (const Access access : {Access::read, Access::write}) {
        check_error(add({all.address(), all.rkey(), 8, access}, 1).error, std::errc::permission_denied);
    }
    check_works(pair); // the owner would have ended the connection
    CHECK((numbers == std::array<std::uint64_t, 3>{1, 0, 3}));
}

TEST_CASE_FIXTURE(AtomicRig, "the owner refuses an atomic on memory that is exposed for less") {
    region = server_session->expose(numbers, Access::read);
    const RemoteKey honest = region.key(pair.server);
    CHECK(add({honest.address(), honest.rkey(), 8}, 1).error);
    if (has_atomics()) CHECK(await(pair.client.closed));
    CHECK(numbers[0] == 1);
}

TEST_CASE_FIXTURE(Rig, "a write's notice arrives once the data is in place, and not if the write is refused") {
    const Pair pair = connect();
    std::string memory(MiB, '.');
    const Region region = server_session->expose(memory, Access::write);
    const RemoteKey key = region.key(pair.server);
    std::vector<std::string> notices;
    pair.server.recv([&](Buffer notice) {
        notices.emplace_back(notice.text());
        CHECK(is_pattern(bytes_of(memory), 1));
    });
    const Outcome too_long;
    pair.client.write_and_notify(key.slice(0, 1), "xx", "refused", too_long.completion());
    check_error(await(too_long), std::errc::result_out_of_range);

    const std::string data = pattern(MiB);
    const Outcome written;
    pair.client.write_and_notify(key, borrow(data), "in place", written.completion());
    CHECK_SUCCESS(await(written));
    run_until([&] { return !notices.empty(); });
    CHECK((notices == std::vector<std::string>{"in place"}));
}
