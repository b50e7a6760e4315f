// An adapter's address that does not lead to the server costs a connect little time, once, and never the connection.

#include "devices/lab.hpp"
#include "paths/hosts.hpp"

#include <csignal>
#include <iostream>

using namespace test;

namespace {

using Clock = std::chrono::steady_clock;

struct ObstacleRig : ManagedRig {
    std::chrono::milliseconds time_call() {
        const auto began = Clock::now();
        call();
        return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - began);
    }

    /// The first connect of a session finds `cause` out, and the second knows it.
    void check_stays_on_tcp(const std::string& cause) {
        auto least_delay = std::chrono::milliseconds::max();
        // A busy host may delay any one try.
        for (int tries = 0; tries < 5 && least_delay >= 1s; ++tries) {
            client_session = std::make_unique<Session>(&loop);
            const auto first_time = time_call();
            Side& first = connected.back();
            const auto usual_time = time_call();
            Side& second = connected.back();
            least_delay = std::min(least_delay, first_time - usual_time);
            std::cout << cause << ": " << first_time.count() << " ms at first, and then " << usual_time.count() << '\n';
            for (Side* client : {&first, &second}) {
                CHECK(client->transport() == Transport::software);
                CHECK_MESSAGE(contains(client->fallback_reason(), cause), client->fallback_reason());
                CHECK(contains(client->fallback_reason(), "within the last minute") == (client == &second));
                check_key(*client);
            }
        }
        CHECK(least_delay < 1s);
    }
};

} // namespace

TEST_CASE("a connection stays on TCP if no address of an adapter answers") {
    const auto variant = in_own_process({"rxe", "siw", "rxe without ARP", "siw without ARP"});
    if (!variant) return;
    const Hosts hosts(variant->substr(0, 3));
    ObstacleRig rig;
    const auto server = hosts.start_server(rig);
    for (const int link : {1, 2}) {
        if (!contains(*variant, "without ARP")) shell("busybox ping -q -c1 10.1" + std::to_string(link) + ".0.2");
        hosts.cut(link);
    }
    rig.check_stays_on_tcp("10.11.0.2: it does not answer");
    // Nothing of the attempts holds the loop, as siw's own connect would for two minutes.
    const Outcome closed;
    rig.client_session->close([done = std::make_shared<Completion>(closed.completion())] { (*done)({}); });
    rig.run_until([&] { return closed.calls() == 1; }, 30s);
}

TEST_CASE("another host with the adapter's address and the same port is not taken for the server") {
    const auto stranger = in_own_process({"framed", "plain", "secret", "frozen", "rping"});
    if (!stranger) return;
    const Hosts hosts("siw");
    const OtherHost other;
    for (const int link : {1, 2}) hosts.swap_far_end(link, other);
    ObstacleRig rig;
    const auto server = hosts.start_server(rig);
    if (*stranger == "rping") {
        // It accepts anyone, and shows no token.
        std::vector<std::string> command = other.prefix();
        command.insert(command.end(), {"rping", "-s", "-a", "10.11.0.2", "-p", "7471"});
        const Child rping(command);
        rig.poll_until([&] { return contains(shell("cat /proc/" + other.id() + "/net/tcp"), ":1D2F "); }); // 7471
        Side& client = rig.call();
        CHECK_MESSAGE(contains(client.fallback_reason(), "10.11.0.2: it leads to another host"),
                      client.fallback_reason());
        rig.check_key(client);
        return;
    }
    const auto others_server = Hosts::start_server(rig, other.prefix(), {":7471", *stranger});
    if (*stranger == "frozen") {
        others_server->signal(SIGSTOP);
        rig.check_stays_on_tcp("10.11.0.2: it does not answer");
        return;
    }
    rig.check_stays_on_tcp("10.11.0.2: it leads to another host");
    CHECK(others_server->output() == "listening\n");
}

TEST_CASE("a link that loses large packets is passed over, however small its frames are") {
    const auto variant = in_own_process({"full queues", "small queues"});
    if (!variant) return;
    const Hosts hosts("rxe");
    ObstacleRig rig;
    const auto server = *variant == "full queues" ? hosts.start_server(rig)
                                                  : Hosts::start_server(rig, as_ordinary_user(60 * KiB), {":7471"});
    const auto drop_large_packets = [](const std::string& link) {
        shell("ip route change 10.1" + link + ".0.2 dev near" + link + " src 10.1" + link + ".0.1 table 10 mtu 1500");
        shell("ip route change 10.1" + link + ".0.1 dev far" + link + " src 10.1" + link + ".0.2 table 10 mtu 1500");
    };
    drop_large_packets("1");
    CHECK(link_of(rig.call()) == 2);
    drop_large_packets("2");
    rig.client_session = std::make_unique<Session>(&rig.loop);
    Side& client = rig.call();
    CHECK_MESSAGE(contains(client.fallback_reason(), "a full packet does not get through"), client.fallback_reason());
    rig.check_key(client);
}

TEST_CASE("a connect whose time is nearly up stays on TCP, and does not fail") {
    if (!in_own_process()) return;
    const Hosts hosts("siw");
    ObstacleRig rig;
    const auto server = hosts.start_server(rig);
    CHECK(link_of(rig.call()) == 1);
    hosts.cut(1);
    hosts.cut(2);
    rig.client_options.timeout = 590ms;
    Side& client = rig.call();
    CHECK(client.transport() == Transport::software);
    rig.check_key(client);
}
