// An error names its true cause.

#include "deployment/server_rig.hpp"
#include "support/cable.hpp"

#include <unistd.h>

#include <csignal>

using namespace test;

namespace {

struct CableRig : ServerRig {
    CableRig() : ServerRig({.keep_alive_timeout = 4s}) {
        host = Cable::far;
        client_options.source_address = Cable::near;
        client_options.ack_timeout = server_options.ack_timeout = 100ms;
    }
};

void check_blames_neither(const Error& error, std::initializer_list<const char*> innocents) {
    for (const char* innocent : innocents) CHECK_MESSAGE(!contains(error.message(), innocent), error);
}

} // namespace

TEST_CASE("a link that goes down is named, and no key or MTU is blamed") {
    const auto variant = in_own_process({"rxe", "siw"});
    if (!variant) return;
    const Cable cable({.near_device = *variant, .far_device = *variant, .near_mtu = 9000, .far_mtu = 9000});
    CableRig rig;
    const Pair pair = rig.check_on_verbs(rig.listen().address());
    shell("ip link set cable2 down");
    rig.poll_until([] { return contains(shell("rdma link show end1/1"), "state DOWN"); });
    for (const Side* side : {&pair.client, &pair.server}) side->send(pattern(10 * KiB));
    for (const Side* side : {&pair.client, &pair.server}) {
        const Error& error = rig.await(side->closed);
        CHECK_MESSAGE(contains(error.message(), "the link of " + side->device() + " is down"), error);
        check_blames_neither(error, {"key", "MTU"});
    }
}

TEST_CASE("a client whose MTU is too large for the server is told so before it sends anything") {
    if (!in_own_process()) return;
    const Cable cable({.near_device = "rxe", .far_device = "rxe", .near_mtu = 9000, .far_mtu = 1500});
    const std::string cause = "MTU is 4096 at the client and 1024 at the server";
    CableRig rig;
    int requests = 0;
    const Listener listener = rig.listen();
    listener.on_request([&](const Request& request) {
        ++requests;
        request.accept();
    });
    const Pair pair = rig.connect(listener);
    CHECK(contains(pair.client.fallback_reason(), cause));
    CHECK(contains(rig.log, cause));
    CHECK(requests == 1);
    rig.client_options.transport = Transport::verbs;
    check_error(rig.dial(listener.address()).error, Errc::rejected, {cause});

    // The other way round, the client's smaller packets suit both.
    rig.client_options.source_address = Cable::far;
    rig.check_on_verbs(rig.listen_at(std::string(Cable::near) + ":0").address());
}

TEST_CASE("the MTU is named as a likely cause when only large packets are lost, and not when all are") {
    if (!in_own_process()) return;
    const auto small_only = [](std::span<const unsigned char> frame, bool) { return frame.size() <= 1514; };
    const Cable cable(
        {.near_device = "rxe", .far_device = "rxe", .near_mtu = 9000, .far_mtu = 9000, .filter = small_only});
    CableRig rig;
    const Listener listener = rig.listen();
    const Pair large = rig.connect(listener);
    const Pair small = rig.connect(listener);
    rig.check_works(large);
    large.client.send(pattern(3000));
    check_error(rig.await(large.client.closed), std::errc::timed_out, {"MTU"});

    rig.check_works(small);
    Cable::cut();
    small.client.send("lost too");
    check_error(rig.await(small.client.closed), std::errc::timed_out, {"stopped answering"});
    check_blames_neither(small.client.closed.error(), {"key", "MTU"});
}

TEST_CASE("a device that this process cannot use is not reported as missing") {
    const auto variant = in_own_process({"no provider", "no permission"}, {"unshare", "--mount"});
    if (!variant) return;
    if (*variant == "no provider") {
        shell("mount -t tmpfs none /etc/libibverbs.d");
    } else {
        shell("cp -a /dev/infiniband /tmp/closed && chmod 600 /tmp/closed/uverbs* && mount -t tmpfs none "
              "/dev/infiniband && "
              "mv /tmp/closed/* /dev/infiniband && rmdir /tmp/closed");
        REQUIRE(setuid(65534) == 0);
    }
    ServerRig rig;
    const Listener listener = rig.listen_at(roce.host + ":0");
    const Pair pair = rig.connect(listener);
    rig.server_options.transport = rig.client_options.transport = Transport::verbs;
    const Error of_listen = thrown_by([&] { rig.listen_at(roce.host + ":0"); });
    const Error of_connect = rig.dial(listener.address()).error;
    CHECK((of_listen == std::errc::no_such_device && of_connect == std::errc::no_such_device));
    for (const std::string& said :
         {pair.client.fallback_reason(), rig.log, of_listen.message(), of_connect.message()}) {
        CHECK_MESSAGE((contains(said, *variant) && !contains(said, "no RDMA device")), said);
    }
}

TEST_CASE("root of a user namespace is held to the locked-memory limit, and the error says so") {
    if (!in_own_process({""}, {"prlimit", "--memlock=1048576", "unshare", "--user", "--map-root-user"})) return;
    ServerRig rig;
    const Listener listener = rig.listen_at(roce.host + ":0");
    const Pair pair = rig.check_on_verbs(listener.address());
    // What is locked only for speed must leave room for the next connection.
    for (int count = 0; count < 8; ++count) pair.client.send(pattern(500 * KiB));
    rig.await_messages(pair.server, 9);
    rig.check_works(rig.connect(listener));
    CHECK(rig.connected.back().transport() == Transport::verbs);

    const std::string memory(2 * MiB, '.');
    const Region region = rig.server_session->expose(memory, Access::read);
    check_error(thrown_by([&] { region.key(pair.server); }), Errc::locked_memory, {"limit is 1 MiB", "user namespace"});
}

TEST_CASE("a control group's limit is named, wherever it strikes") {
    const auto limit =
        in_own_process({"hca_handle=0", "hca_object=0", "hca_object=1", "hca_object=2", "hca_object=3", "hca_object=4"},
                       {"unshare", "--mount"});
    if (!limit) return;
    const std::string group = "/sys/fs/cgroup/of" + std::to_string(getpid());
    shell("mount -t cgroup2 none /sys/fs/cgroup && echo +rdma >/sys/fs/cgroup/cgroup.subtree_control && mkdir " +
          group);
    shell("echo rxe0 " + *limit + " >" + group + "/rdma.max && echo $PPID >" + group + "/cgroup.procs");
    ServerRig rig;
    const Pair pair = rig.connect(rig.listen_at(roce.host + ":0"));
    const std::string reason = pair.client.fallback_reason();
    CHECK_MESSAGE((contains(reason, "control group") && contains(reason, "rdma.max") && !contains(reason, "refuses")),
                  reason);
}

TEST_CASE("a writer whose peer is killed is not told that its key was revoked") {
    const auto variant = in_own_process({"rxe", "siw"});
    if (!variant) return;
    for (int kills = 0; kills < 6; ++kills) {
        ServerRig rig;
        const std::string address = device_of_type(*variant).host + ":" + std::to_string(7600 + kills);
        Child owner({built("tests/paths/far_server"), address});
        rig.await_line(owner, "listening");
        Side client(rig.dial(address).endpoint);
        client.collect();
        rig.await_messages(client, 2);
        const RemoteKey key = RemoteKey::from_bytes(std::as_bytes(std::span(client.messages.front())));
        int writes = 0;
        const std::function<void()> write = [&] {
            if (++writes == 50) owner.signal(SIGKILL);
            client.write(key, "8 bytes.", [&](const Error& error) {
                if (!error) write();
            });
        };
        write();
        const Error& error = rig.await(client.closed);
        CHECK_MESSAGE((error && error != std::errc::permission_denied), error);
    }
}
