#include "support/traffic.hpp"

#include <csignal>

using namespace test;

namespace {

/// A rig whose peer is another process, which floods it.
struct FloodedRig : WatchfulRig {
    Side& call_peer() {
        if (!peer) peer.emplace(on_transport(setting().server, "tests/peer", {"serve", host + ":0", "flood"}));
        const Dialled dialled = dial(await_line(*peer, "listening on "));
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        return connected.emplace_back(dialled.endpoint);
    }

    Side& be_called() {
        peer.emplace(on_transport(setting().client, "tests/peer", {"call", listen().address(), "flood"}));
        run_until([&] { return !accepted.empty(); });
        return accepted.back();
    }

    RemoteKey await_key(const Side& side) {
        std::optional<RemoteKey> key;
        side.recv([&](Buffer message) {
            key = RemoteKey::from_bytes(message);
            side.recv({});
        });
        run_until([&] { return key.has_value(); });
        return *key;
    }

    std::optional<Child> peer;
};

} // namespace

TEST_CASE_FIXTURE(FloodedRig, "kill -9 of the peer in mid-transfer ends in an error, and every callback runs once") {
    Side* side = nullptr;
    SUBCASE("the server dies") {
        side = &call_peer();
    }
    SUBCASE("the client dies") {
        side = &be_called();
    }
    const Traffic traffic(*side, await_key(*side));
    run_until([&] { return traffic.succeeded() > 20; });

#ifdef _WIN32
    side->send("die"); // Wine 8 never closes the socket of a process that is killed inside a call on it
#else
    peer->signal(SIGKILL);
#endif

    run_until([&] { return side->closed.calls() == 1; }, stated_time);
    CHECK(contains(side->closed.error().message(), side->peer_address()));
    traffic.check_cut_off();
}

#ifdef SIGSTOP
TEST_CASE_FIXTURE(FloodedRig, "a peer whose loop stands still for longer than keep_alive_timeout is not dead") {
    const Side& quiet = call_peer();
    await_key(quiet);
    const Side& busy = call_peer();
    const Traffic traffic(busy, await_key(busy));
    run_until([&] { return traffic.succeeded() > 20; });

    peer->signal(SIGSTOP);
    run_for(stated_time + 1s);
    peer->signal(SIGCONT);
    run_until([&, before = traffic.succeeded()] { return traffic.succeeded() > before + 20 || !busy.is_open(); });
    CHECK_SUCCESS(busy.closed.error());
    CHECK_SUCCESS(quiet.closed.error());
    CHECK_MESSAGE(!contains(peer->output(), "ended"), peer->output());
}
#endif

TEST_CASE_FIXTURE(WatchfulRig, "a peer that takes a steady stream of writes, and sends nothing, is not dead") {
    const Pair pair = connect();
    std::string memory(100 * KiB, '.'); // too small to be registered for a write, which so has to wait for staging
    const Region region = server_session->expose(memory, Access::write);
    const RemoteKey key = region.key(pair.server);
    const std::string data = pattern(memory.size());
    const std::function<void(const Error&)> write_again = [&](const Error& error) {
        if (!error) pair.client.write(key, borrow(data), write_again);
    };
    for (int depth = 0; depth < 32; ++depth) write_again({});
    run_for(stated_time);
    CHECK_SUCCESS(pair.client.closed.error());
    CHECK_SUCCESS(pair.server.closed.error());
    CHECK(pair.client.counters().bytes_written > 32 * data.size());
    client_session.reset(); // before the borrowed data goes
}

TEST_CASE_FIXTURE(Rig, "the reconnecting sample outlives its server") {
    std::optional<Child> server(on_transport(setting().server, "sample_app/echo_server", {host + ":0"}));
    const std::string address = await_line(*server, "listening on ");
    Child client(on_transport(setting().client, "sample_app/reconnect_client", {address}));
    await_line(client, "line 1");
    server.reset();
    await_line(client, "nobody listens");
    const std::size_t before = client.output().size();
    server.emplace(on_transport(setting().server, "sample_app/echo_server", {address}));
    poll_until([&] { return contains(client.output().substr(before), "line "); });
    CHECK(!client.status());
}
