#include "support/crowd.hpp"

namespace test {

void gather_crowd() {
    static Rig* crowd = nullptr;
    static bool has_begun = false;
    if (std::exchange(has_begun, true)) return;
    crowd = new Rig({.keep_alive_timeout = {}});
    const Listener listener = crowd->listen();
    do {
        connect_many(*crowd, listener.address(), 8);
    } while (crowd->connected.back().counters().registered_bytes > locked_with_smallest_queues);
    // Two more rounds keep it so, whatever the tests free.
    connect_many(*crowd, listener.address(), 16);
    listener.close();
    crowd->run_for(100ms);
}

void connect_many(Rig& rig, const std::string& address, std::size_t count) {
    constexpr std::size_t at_once = 16;
    const auto ended = std::make_shared<std::size_t>(0);
    const auto on_connect = [&rig, ended](const Error& error, const Endpoint& server) {
        ++*ended;
        CHECK_MESSAGE(!error, error);
        if (!error) rig.connected.emplace_back(server);
    };
    const std::size_t before = rig.connected.size();
    for (std::size_t started = 0; started < count; ++started) {
        rig.run_until([&] { return started - *ended < at_once; });
        REQUIRE(rig.connected.size() == before + *ended);
        rig.client_session->connect(address, on_connect, rig.client_options);
    }
    rig.run_until([&] { return *ended == count; });
    REQUIRE(rig.connected.size() == before + count);
}

} // namespace test
