#include "shared_memory/local_rig.hpp"
#include "support/process.hpp"

#include <csignal>

using namespace test;

TEST_CASE_FIXTURE(LocalRig, "root and another user share memory") {
    check_shares_with({"setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"});
}

TEST_CASE_FIXTURE(LocalRig, "two users of whom neither is root share memory") {
    const auto as_user = [](const std::string& id) {
        return std::vector<std::string>{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"};
    };
    Child server(peer_command("serve", host + ":0", "echo", as_user("65534")));
    Child client(peer_command("call", await_line(server, "listening on "), "echo", as_user("65533")));
    poll_until([&] { return client.status() || !mapped_rings(client.id()).empty(); });
    // A side that stayed on TCP would let go of the rings again.
    poll_until([&] { return !contains(shell("cat /proc/net/tcp"), " 01 "); });
    CHECK(mapped_rings(server.id()).size() == 1);
    CHECK(mapped_rings(client.id()).size() == 1);
    client.signal(SIGKILL);
    await(client);
    await_no_traces(server.id());
}
