#include "support/calls_rig.hpp"
#include "support/freeze.hpp"

#include <csignal>

using namespace test;

TEST_CASE_FIXTURE(CallsRig, "calls to a frozen server time out on time, and the connection then serves again") {
    Child frozen(on_transport(setting().server, "tests/peer", {"serve", host + ":0", "calls"}));
    const Dialled dialled = dial(await_line(frozen, "listening on "));
    REQUIRE_MESSAGE(!dialled.error, dialled.error);
    client = Calls(dialled.endpoint, {.max_size = 32 * MiB});
    REQUIRE_FALSE(await(call("awake")));
    freeze(frozen);

    std::vector<std::string> requests(32, "stale");
    SUBCASE("small requests") {}
    SUBCASE("behind a large request") {
        requests.front() = pattern(setting().scaled(32 * MiB, 8 * MiB));
    }
    std::vector<std::chrono::nanoseconds> delays;
    std::size_t settled = 0;
    for (std::size_t number = 0; number < requests.size(); ++number) {
        const std::chrono::milliseconds timeout = 500ms + 7ms * (number % 5);
        const auto note = [&, due = std::chrono::steady_clock::now() + timeout](const Error& error, Buffer) {
            delays.push_back(std::chrono::steady_clock::now() - due);
            check_error(error, std::errc::timed_out);
        };
        client.call(7, std::move(requests[number]), note, {.timeout = timeout, .on_settled = [&] { ++settled; }});
    }
    run_until([&] { return delays.size() == requests.size(); });
    const auto [least, most] = std::ranges::minmax(delays);
    MESSAGE("the timeouts came ", least / 1us, " to ", most / 1us, " us after their deadlines");
    CHECK(least >= 0ms);
    CHECK(most <= 250ms);
    CHECK(settled == 0);

    // The stale calls are answered while these wait, so a mix-up would give one of them a stale reply.
    std::vector<Outcome> fresh(200);
    for (std::size_t number = 0; number < fresh.size(); ++number) fresh[number] = call(std::to_string(number));
    frozen.signal(SIGCONT);
    for (std::size_t number = 0; number < fresh.size(); ++number) {
        CHECK_SUCCESS(await(fresh[number]));
        CHECK(fresh[number].data() == std::to_string(number));
    }
    run_until([&] { return settled == requests.size(); });
    CHECK(delays.size() == requests.size());
}
