// The peer is another process.

#include "shared_memory/local_rig.hpp"
#include "support/freeze.hpp"
#include "support/process.hpp"

#include <unistd.h>

#include <csignal>

using namespace test;

namespace {

/// Passes one connection on to the port that is its argument.
constexpr const char* proxy_program = R"(
import select, socket, sys
listener = socket.create_server(("127.0.0.1", 0))
print("listening on 127.0.0.1:%d" % listener.getsockname()[1], flush=True)
ends = [listener.accept()[0], socket.create_connection(("127.0.0.1", int(sys.argv[1])))]
passed = 0
while data := (source := select.select(ends, [], [])[0][0]).recv(65536):
    ends[1 - ends.index(source)].sendall(data)
    passed += len(data)
print("passed", passed, flush=True)
)";

} // namespace

TEST_CASE_FIXTURE(LocalRig, "two processes share memory, and leave nothing behind") {
    check_shares_with({});
}

TEST_CASE_FIXTURE(LocalRig, "a process in a user namespace of its own shares memory") {
    check_shares_with({"unshare", "--user", "--map-root-user", "--mount", "--ipc"});
}

TEST_CASE_FIXTURE(LocalRig, "a peer that is killed in the middle of a message is noticed, and leaves nothing behind") {
    Child server(peer_command("serve", host + ":0", "echo"));
    Side& side = call(await_line(server, "listening on "));
    check_sharing(side, server, true);

    // The server dies once the echo has begun, and far more is missing than the ring holds.
    std::string room(32 * MiB, '.');
    const Outcome arrived;
    const auto kill_and_place = [&](std::size_t) {
        server.signal(SIGKILL);
        return std::optional(std::as_writable_bytes(std::span(room)));
    };
    side.recv_into(kill_and_place,
                   [done = arrived.completion()](const Error& error, std::span<std::byte>) mutable { done(error); });
    side.send(pattern(room.size()));
    // No keep-alive runs on shared memory, so only the socket can have told.
    check_error(await(side.closed), std::errc::connection_reset);
    check_error(await(arrived), std::errc::connection_reset);
    CHECK(await(server) == 128 + SIGKILL);
    await_no_traces();
}

TEST_CASE("a peer that is stopped and continued loses nothing") {
    LocalRig rig({.keep_alive_timeout = 4s});
    Child server(LocalRig::peer_command("serve", rig.host + ":0", "echo"));
    Side& side = rig.call(rig.await_line(server, "listening on "));
    side.collect();
    constexpr std::size_t count = 40;
    for (std::size_t number = 0; number < count; ++number) side.send(pattern(MiB, number));
    rig.run_until([&] { return !side.messages.empty(); });

    freeze(server);
    rig.run_for(5s); // longer than the keep-alive allows a host to be silent
    CHECK(side.is_open());
    CHECK(side.messages.size() < count);
    server.signal(SIGCONT);
    rig.await_messages(side, count);
    for (std::size_t number = 0; number < count; ++number) CHECK(is_pattern(bytes_of(side.messages[number]), number));
    rig.check_whole_life(side, server, true);
    rig.await_no_traces(server.id());
}

TEST_CASE_FIXTURE(LocalRig, "a process in another network namespace does not share memory") {
    const std::string cable = "ip link add far type veth peer name near netns " + std::to_string(getpid()) +
                              " && ip address add 192.0.2.2/24 dev far && ip link set far up && exec \"$@\"";
    Child server(peer_command("serve", "192.0.2.2:0", "echo", {"unshare", "--net", "sh", "-c", cable, "-"}));
    const std::string address = await_line(server, "listening on ");
    shell("ip address add 192.0.2.1/24 dev near && ip link set near up");
    check_whole_life(call(address), server, false);
    await_no_traces(server.id());
}

TEST_CASE_FIXTURE(LocalRig, "a local proxy is not bypassed, so no memory is shared") {
    Child server(peer_command("serve", host + ":0", "echo"));
    const std::string address = await_line(server, "listening on ");
    Child proxy({"python3", "-c", proxy_program, address.substr(address.find(':') + 1)});
    Side& side = call(await_line(proxy, "listening on "));
    CHECK(contains(side.fallback_reason(), "a proxy is between them"));
    check_whole_life(side, server, false);
    CHECK(std::stoul(await_line(proxy, "passed ")) > 6 * MiB);
    await_no_traces(server.id());
}

TEST_CASE_FIXTURE(LocalRig, "a server whose limit on file sizes is too low stays on TCP, and gets no signal") {
    Child server(peer_command("serve", host + ":0", "echo", {"prlimit", "--fsize=100000"}));
    Side& side = call(await_line(server, "listening on "));
    CHECK(contains(side.fallback_reason(), "ulimit -f"));
    check_whole_life(side, server, false);
    await_no_traces(server.id());
}
