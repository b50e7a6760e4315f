// The process changes under a session.

#include "deployment/server_rig.hpp"
#include "support/subscriber.hpp"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

using namespace test;

namespace {

constexpr uid_t nobody = 65534;

void drop_root() {
    REQUIRE(setgid(nobody) == 0);
    REQUIRE(setuid(nobody) == 0);
}

/// A variant names the device, and says "everywhere" for a free listener on all interfaces.
Listener listen_for(ServerRig& rig, const std::string& variant) {
    rig.host = device_of_type(variant).host;
    if (contains(variant, "everywhere")) return rig.listen_at(":0");
    rig.server_options.transport = Transport::verbs;
    return rig.listen();
}

const std::vector<std::string> listeners{"rxe", "rxe everywhere", "siw", "siw everywhere"};

} // namespace

TEST_CASE("after dropping root a listener serves verbs as before, and an older connection says why it ends") {
    const auto variant = in_own_process(listeners);
    if (!variant) return;
    ServerRig rig({.keep_alive_timeout = 0s}); // its probes would wake a session that has overlooked an event
    const Listener listener = listen_for(rig, *variant);
    const std::string address = rig.host + ":" + std::to_string(listener.port());
    const Pair older = rig.check_on_verbs(address);
    drop_root();
    rig.run_for(10ms);
    // A session notices at its next command, or else at its next client, which the test below is about.
    rig.listen_at(rig.host + ":0").close();

    for (int count = 0; count < 5; ++count) rig.check_on_verbs(address);
    older.client.send("on a software device, this is a command too");
    check_error(rig.await(older.client.closed), std::errc::operation_not_permitted, {"changed its user"});
    rig.check_loop_sleeps();

    listener.close();
    CHECK_SUCCESS(thrown_by([&] { rig.listen_at(address); }));
}

TEST_CASE("a client that calls just as the server drops root is logged, and still gets verbs") {
    if (!in_own_process()) return;
    ServerRig server;
    ServerRig client;
    const std::string address = server.listen_at(roce.host + ":0").address();
    server.run_for(50ms);
    std::optional<Transport> first;
    client.client_session->connect(address, [&](const Error&, const Endpoint& peer) { first = peer.transport(); });
    // The request waits at the server once both of its ids are there.
    client.poll_until([] { return std::stoi(shell("rdma resource show cm_id state CONNECT ps TCP | wc -l")) == 2; });
    drop_root();
    server.poll_until([&] {
        client.run_for(10ms);
        return first.has_value() && !server.accepted.empty();
    });
    CHECK(first == Transport::verbs);
    CHECK_MESSAGE(contains(server.log, "turned away"), server.log);
    server.check_on_verbs(address);
}

TEST_CASE("a listener that loses the right to its devices says so, serves software, and takes them up again") {
    const char* const node = "/dev/infiniband/rdma_cm";
    if (!in_own_process()) {
        shell(std::string("chown root ") + node + " && chmod 666 " + node);
        return;
    }
    ServerRig rig;
    const std::string address = rig.listen_at(roce.host + ":0").address();
    REQUIRE((chown(node, nobody, 0) == 0 && chmod(node, 0) == 0));
    drop_root();
    rig.run_until([&] { return contains(rig.log, "changed its user") && contains(rig.log, "no permission"); });
    const Pair pair = rig.connect(address);
    CHECK(pair.server.transport() == Transport::software);
    CHECK(contains(pair.client.fallback_reason(), "no permission to open /dev/infiniband/rdma_cm"));
    rig.check_loop_sleeps();

    REQUIRE(chmod(node, 0666) == 0);
    rig.await_listening(roce.name, address);
    rig.check_on_verbs(address);
}

TEST_CASE("after a fork into a daemon a listener serves verbs as before, and older connections say why they end") {
    const auto variant = in_own_process(listeners);
    if (!variant) return;
    ServerRig rig;
    const bool has_multicast = variant->starts_with("rxe");
    const std::string before = rig.listen_at(device_of_type(*variant).host + ":0").address();
    const Pair older = rig.check_on_verbs(before);
    const Subscriber group(rig, rig.server_session->join(own_group(), group_options_on(device_of_type(*variant))));
    const Listener listener = listen_for(rig, *variant);
    become_daemon(rig.loop);

    older.client.send(pattern(1000));
    check_error(rig.await(older.client.closed), std::errc::connection_aborted, {"has forked"});
    group.send("to the parent's queues");
    if (has_multicast) check_error(rig.await(group.closed), std::errc::connection_aborted, {"has forked"});
    rig.run_for(10ms);
    rig.check_on_verbs(rig.host + ":" + std::to_string(listener.port()));
    rig.check_on_verbs(before);
    rig.check_loop_sleeps();
}

TEST_CASE("a forked child that ends its copy of a session leaves the parent's listener alone") {
    ServerRig rig;
    const std::string address = rig.listen_at(roce.host + ":0").address();
    CHECK(signal_that_ends([&] {
              uv_loop_fork(&rig.loop);
              rig.server_session.reset();
          }) == 0);
    rig.check_on_verbs(address);
}

TEST_CASE("a storm of signals makes no connect or accept fail") {
    const auto variant = in_own_process({"rxe", "siw"});
    if (!variant) return;
    ServerRig rig;
    const std::string address = rig.listen_at(device_of_type(*variant).host + ":0").address();
    rig.check_on_verbs(address);
    // With the loop's thread deaf to it, each signal would go to one of the library's, if they took any.
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    if (*variant == "siw") pthread_sigmask(SIG_BLOCK, &alarm_only, nullptr);
    struct sigaction interrupt {};
    interrupt.sa_handler = [](int) {};
    sigaction(SIGALRM, &interrupt, nullptr);
    const itimerval every_millisecond{{0, 1000}, {0, 1000}};
    setitimer(ITIMER_REAL, &every_millisecond, nullptr);
    for (int count = 0; count < 40; ++count) {
        const Pair pair = rig.connect(address);
        REQUIRE_MESSAGE(pair.client.transport() == Transport::verbs, pair.client.fallback_reason());
        pair.client.close();
    }
    const itimerval never{};
    setitimer(ITIMER_REAL, &never, nullptr);
    CHECK_MESSAGE(rig.log.empty(), rig.log);
}

TEST_CASE("a child keeps the pages around a region, although libibverbs was told to hide them") {
    const auto variant = in_own_process({"by the environment", "by another library"});
    if (!variant) return;
    REQUIRE((*variant == "by the environment" ? setenv("RDMAV_FORK_SAFE", "1", 1) : ibv_fork_init()) == 0);
    ServerRig rig;
    const Pair pair = rig.check_on_verbs(rig.listen_at(roce.host + ":0").address());
    const std::string memory(3 * 4096, 'x');
    const Region region = rig.server_session->expose(std::string_view(memory).substr(5000, 100), Access::read);
    const RemoteKey key = region.key(pair.server);
    CHECK(signal_that_ends([&] {
              if (memory.find_first_not_of('x') != std::string::npos) std::abort();
          }) == 0);
    const Outcome read;
    pair.client.read(key, read.read_completion());
    CHECK_SUCCESS(rig.await(read));
}

TEST_CASE_FIXTURE(ServerRig, "loading, using and unloading the library again and again leaks no descriptor") {
    Child program({built("tests/reload"), built("lib/libuvrdma.so"), roce.host + ":7490"});
    CHECK(await(program) == 0);
    CHECK_MESSAGE(program.line_after("first ") == program.line_after("last "), program.output());
    CHECK(program.line_after("first "));
}

TEST_CASE("nothing takes the number of a standard descriptor that a daemon has closed") {
    const auto variant = in_own_process({"rxe", "siw"});
    if (!variant) return;
    ServerRig rig;
    rig.host = device_of_type(*variant).host;
    const int output = dup(STDOUT_FILENO);
    for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(number);
    const std::string address = rig.host + rig.listen_at(":0").address();
    rig.check_on_verbs(address);
    rig.client_options.transport = Transport::software;
    rig.check_works(rig.connect(address));
    const Subscriber group(rig, rig.server_session->join(own_group(), group_options_on(device_of_type(*variant))));
    const int lowest_free = dup(output);
    const int second = dup(output);
    const int third = dup(output);
    CHECK((lowest_free == STDIN_FILENO && second == STDOUT_FILENO && third == STDERR_FILENO));
}
