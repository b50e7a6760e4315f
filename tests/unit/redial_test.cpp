// When keep_connected calls again, seen by a listener that rejects every call.

#include "support/rig.hpp"

#include <algorithm>

using namespace test;

TEST_CASE_FIXTURE(Rig, "the clients of a server that has failed spread their calls, and wait longer each time") {
    constexpr std::size_t clients = 50;
    const Listener listener = listen();
    std::vector<std::vector<std::uint64_t>> times(clients);
    listener.on_request([&](const Request& request) {
        times.at(std::stoul(request.private_data())).push_back(uv_now(&loop));
        request.reject();
    });
    client_session->on_log([](std::string_view /*line*/) {});
    for (std::size_t index = 0; index < clients; ++index) {
        client_options.private_data = std::to_string(index);
        client_session->keep_connected(
            listener.address(), [](const Endpoint& /*server*/) {}, client_options);
    }
    run_until([&] { return std::ranges::all_of(times, [](const auto& calls) { return calls.size() >= 5; }); });

    std::vector<std::uint64_t> fourth_waits;
    for (const auto& calls : times) {
        CHECK(calls[1] - calls[0] >= 45);
        fourth_waits.push_back(calls[4] - calls[3]);
    }
    const auto [shortest, longest] = std::ranges::minmax(fourth_waits);
    CHECK(shortest >= 395);
    CHECK(longest - shortest >= 500);
}
