#pragma once

#include "shared_memory/traces.hpp"
#include "support/rig.hpp"

namespace test {

/// A rig that leaves the transport to the library, as a user's program does.
struct LocalRig : Rig {
    explicit LocalRig(const SessionOptions& options = {}) : Rig(options) {
        server_options = {};
        client_options = {};
    }

    /// Starts the test peer in `role`, under `runner` if there is one.
    static std::vector<std::string> peer_command(const std::string& side, const std::string& address,
                                                 const std::string& role, std::vector<std::string> runner = {}) {
        runner.insert(runner.end(), {built("tests/peer"), side, address, role});
        return runner;
    }

    Side& call(const std::string& address) {
        const Dialled dialled = dial(address);
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        return connected.emplace_back(dialled.endpoint);
    }

    Side& await_client() {
        run_until([&] { return !accepted.empty(); });
        return accepted.front();
    }

    void check_echoes(Side& side) {
        side.collect();
        for (const std::string& message : {pattern(64), pattern(3 * MiB)}) {
            side.send(message);
            await_messages(side, side.messages.size() + 1);
            CHECK((side.messages.back() == message));
        }
    }

    /// Checks what the endpoint says, and what the two processes have really mapped.
    static void check_sharing(const Endpoint& side, const Child& peer, bool shares) {
        CHECK_MESSAGE(side.shares_memory() == shares, side.fallback_reason());
        CHECK(side.transport() == Transport::software);
        for (const pid_t process : {0, peer.id()}) {
            CHECK(mapped_rings(process).size() == (shares ? 1 : 0));
            CHECK(open_ring_files(process) == 0);
        }
    }

    /// `server` is another process that lives on, or 0.
    void await_no_traces(pid_t server = 0) {
        poll_until([&] { return mapped_rings().empty() && mapped_rings(server).empty() && named_sockets() == 0; });
        CHECK(open_ring_files() == 0);
        CHECK(open_ring_files(server) == 0);
    }

    /// Sends data both ways with a peer that echoes, and closes.
    void check_whole_life(Side& side, const Child& peer, bool shares) {
        check_echoes(side);
        check_sharing(side, peer, shares);
        side.close();
        CHECK_SUCCESS(await(side.closed));
    }

    /// Pairs this process with one under `runner`, with each as the server in turn.
    void check_shares_with(const std::vector<std::string>& runner) {
        Child server(peer_command("serve", host + ":0", "echo", runner));
        check_whole_life(call(await_line(server, "listening on ")), server, true);
        await_no_traces(server.id());

        Child client(peer_command("call", listen().address(), "echo", runner));
        check_whole_life(await_client(), client, true);
        CHECK(await(client) == 0);
        await_no_traces();
    }
};

} // namespace test
