// Devices and addresses come late, return, or are only partly to be seen.

#include "deployment/server_rig.hpp"
#include "support/cable.hpp"

using namespace test;

namespace {

const std::vector<std::string> with_own_mounts{"unshare", "--mount"};

std::string node_of(const LabDevice& device) {
    const std::string listed =
        shell("basename $(dirname $(grep -lx " + device.name + " /sys/class/infiniband_verbs/*/ibdev))");
    return listed.substr(0, listed.find('\n'));
}

/// Leaves this process no device nodes, as in a container.
void hide_nodes() {
    shell("mkdir -p /tmp/nodes && mount --bind /dev/infiniband /tmp/nodes && mount -t tmpfs none /dev/infiniband");
}

void pass_in(const std::string& node) {
    shell("cp -a /tmp/nodes/" + node + " /dev/infiniband/");
}

/// A socket on another address does not count: beside an iWARP device, each address has its own.
bool is_served_on_tcp(const std::string& host, int port) {
    const std::string sockets = shell("ss --listening --tcp --numeric");
    const std::string suffix = ":" + std::to_string(port) + " ";
    return contains(sockets, host + suffix) || contains(sockets, "0.0.0.0" + suffix);
}

} // namespace

TEST_CASE("a listener takes up a device that comes late, gives way when it goes, and takes it up again") {
    const auto variant = in_own_process({"rxe", "rxe everywhere", "siw", "siw everywhere"});
    if (!variant) return;
    const std::string add_device = "rdma link add end2 type " + device_of_type(*variant).type + " netdev cable2";
    const Cable cable({});
    ServerRig rig;
    const Listener listener = rig.listen_at(contains(*variant, "everywhere") ? ":0" : std::string(Cable::far) + ":0");
    const std::string address = std::string(Cable::far) + ":" + std::to_string(listener.port());
    const Pair early = rig.connect(address);
    CHECK(early.server.transport() == Transport::software);
    CHECK_MESSAGE(rig.log.empty(), rig.log);

    for (int arrival = 0; arrival < 2; ++arrival) {
        shell(add_device);
        rig.await_listening("end2", address);
        const Pair pair = rig.check_on_verbs(address);
        CHECK(pair.server.device() == "end2");

        Child removal({"rdma", "link", "delete", "end2"});
        CHECK(rig.await(removal) == 0);
        CHECK(rig.await(pair.client.closed));
        CHECK(contains(rig.log, "was removed"));
        rig.poll_until([&] { return is_served_on_tcp(Cable::far, listener.port()); });
        rig.check_works(rig.connect(address));
    }
    rig.check_works(early);
    rig.check_loop_sleeps();
}

TEST_CASE_FIXTURE(ServerRig, "a listener on all interfaces takes up a new address") {
    const LabDevice& device = on_each_device();
    const std::string added = device.host + "7";
    const std::string port = listen_at(":0").address();
    run_for(50ms);
    shell("ip address add " + added + "/24 dev " + device.interface + " && ip address add 127.0.0.7/8 dev lo");
    await_listening(device.name, added + port);
    check_on_verbs(added + port);
    client_options.transport = Transport::software;
    for (const std::string& address : {added, std::string("127.0.0.1"), std::string("127.0.0.7")}) {
        check_works(connect(address + port));
    }
    shell("ip address delete " + added + "/24 dev " + device.interface + " && ip address delete 127.0.0.7/8 dev lo");
    CHECK_MESSAGE(log.empty(), log);
}

TEST_CASE("a listener in a container serves what it can see, says what it cannot, and takes up the rest") {
    const auto variant = in_own_process({"rxe", "siw"}, with_own_mounts);
    if (!variant) return;
    const LabDevice& seen = device_of_type(*variant);
    const LabDevice& hidden = &seen == &roce ? iwarp : roce;
    hide_nodes();
    ServerRig rig;
    const std::string port = rig.listen_at(":0").address();
    rig.run_until([&] { return contains(rig.log, "/dev/infiniband/rdma_cm is missing"); });
    CHECK(contains(rig.connect(seen.host + port).client.fallback_reason(), "--device /dev/infiniband"));

    pass_in(node_of(seen));
    pass_in("rdma_cm");
    rig.await_listening(seen.name, seen.host + port);
    rig.check_on_verbs(seen.host + port);
    const std::string cause = hidden.name + ": /dev/infiniband/" + node_of(hidden) + " is missing";
    const Pair pair = rig.connect(hidden.host + port);
    CHECK(pair.server.transport() == Transport::software);
    CHECK_MESSAGE(contains(pair.client.fallback_reason(), cause), pair.client.fallback_reason());
    CHECK_MESSAGE(contains(rig.log, cause), rig.log);
    const std::string logged = rig.log;
    rig.run_for(1200ms);
    CHECK(rig.log == logged);

    pass_in(node_of(hidden));
    rig.await_listening(hidden.name, hidden.host + port);
    rig.check_on_verbs(hidden.host + port);
}

TEST_CASE_FIXTURE(ServerRig, "a TCP port that another program holds is an error, also beside an iWARP device") {
    host = iwarp.host;
    client_options.transport = Transport::software;
    const Listener other_program = client_session->listen(
        host + ":0", [](const Endpoint&) {}, client_options);
    for (const std::string& address : {other_program.address(), ":" + std::to_string(other_program.port())}) {
        check_error(thrown_by([&] { listen_at(address); }), std::errc::address_in_use);
    }
}

TEST_CASE_FIXTURE(ServerRig, "siw holds many connections, whatever the sizes of their queues") {
    host = iwarp.host;
    server_options = client_options = {.transport = Transport::verbs, .protocol = Protocol::plain};
    for (const std::size_t receives : {16U, 1U, 100U}) {
        server_options.receive_count = client_options.receive_count = receives;
        const Listener listener = listen();
        for (int count = 0; count < 24; ++count) connect(listener);
        check_works({accepted.back(), connected.back()});
        for (const Side& client : connected) client.abort();
        run_until([&] { return accepted.back().closed.calls() == 1; });
    }
}
