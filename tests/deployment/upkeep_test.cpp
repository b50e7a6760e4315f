// What operators and the kernel do to a network that is in use.

#include "deployment/server_rig.hpp"
#include "support/cable.hpp"

using namespace test;

TEST_CASE("listeners follow a bond's address from one adapter to the other") {
    if (!in_own_process()) return;
    shell(R"(set -e
        ip link add bond7 type bond mode active-backup miimon 100
        for leg in 1 2; do
            ip link add cable$leg type dummy
            rdma link add end$leg type rxe netdev cable$leg
            ip link set cable$leg master bond7
        done
        ip link set bond7 up
        ip address add 203.0.113.8/24 dev bond7)");
    ServerRig rig;
    rig.poll_until([] { return contains(shell("cat /sys/class/infiniband/end1/ports/1/gids/[1-4]"), "cb00:7108"); });
    std::vector<std::string> addresses;
    for (const Transport transport : {Transport::automatic, Transport::verbs}) {
        rig.server_options.transport = transport;
        for (const std::string host : {"203.0.113.8", ""}) {
            addresses.push_back("203.0.113.8:" + std::to_string(rig.listen_at(host + ":0").port()));
        }
    }
    rig.client_options.transport = Transport::verbs;
    for (const std::string leg : {"1", "2", "1"}) {
        shell("ip link set bond7 type bond active_slave cable" + leg);
        for (const std::string& address : addresses) {
            INFO(address, " on leg ", leg);
            rig.poll_until([&] {
                const Dialled dialled = rig.dial(address);
                return !dialled.error && dialled.endpoint.device() == "end" + leg;
            });
        }
    }
    shell("ip link delete bond7");
}

TEST_CASE("the first connect to a new neighbour does not wait for its timeout") {
    const auto driver = in_own_process({"rxe", "siw"});
    if (!driver) return;
    const Cable cable({.near_device = *driver, .far_device = *driver});
    shell("ip neighbour flush dev cable1 nud all && ip neighbour flush dev cable2 nud all");
    ServerRig rig;
    rig.client_options = {.transport = Transport::verbs, .source_address = Cable::near};
    rig.check_on_verbs(rig.listen_at(std::string(Cable::far) + ":0").address());
}

TEST_CASE("a neighbour entry that fails ends only a connection that does not work, and is then named") {
    if (!in_own_process()) return;
    const Cable cable({.near_device = "rxe", .far_device = "rxe"});
    ServerRig rig({.keep_alive_timeout = 4s});
    rig.client_options.source_address = Cable::near;
    const Pair pair = rig.check_on_verbs(rig.listen_at(std::string(Cable::far) + ":0").address());
    const std::string set_entry = std::string("ip neighbour replace ") + Cable::far + " dev cable1 ";
    const std::string flush = "ip neighbour flush dev cable1 nud all";
    const std::string fail_entry = flush + " && " + set_entry + "nud incomplete && " + set_entry + "nud failed";
    for (const std::string& upkeep : {flush, fail_entry}) {
        shell(upkeep);
        rig.run_for(300ms);
        rig.check_works(pair);
    }
    Cable::cut();
    shell(fail_entry);
    check_error(rig.await(pair.client.closed), std::errc::timed_out, {"answers no ARP"});
}

TEST_CASE("listeners follow an address to another adapter, and to a VLAN of the same one") {
    if (!in_own_process()) return;
    shell(R"(set -e
        for end in 1 2; do
            ip link add cable$end up type dummy
            rdma link add end$end type rxe netdev cable$end
        done
        ip link add link cable2 name vlan5 up type vlan id 5
        ip address add 203.0.113.9/24 dev cable1)");
    ServerRig rig;
    rig.poll_until([] { return contains(shell("cat /sys/class/infiniband/end1/ports/1/gids/[1-4]"), "cb00:7109"); });
    std::vector<std::string> addresses;
    for (const Transport transport : {Transport::automatic, Transport::verbs}) {
        rig.server_options.transport = transport;
        addresses.push_back(rig.listen_at("203.0.113.9:0").address());
    }
    rig.client_options = {.transport = Transport::verbs, .timeout = 2s};
    std::string place = "cable1";
    for (const std::string next : {"cable2", "vlan5"}) {
        shell("ip address delete 203.0.113.9/24 dev " + std::exchange(place, next));
        shell("ip address add 203.0.113.9/24 dev " + place);
        for (const std::string& address : addresses) {
            INFO(address, " on ", place);
            rig.poll_until([&] {
                const Dialled dialled = rig.dial(address);
                return !dialled.error && dialled.endpoint.device() == "end2";
            });
        }
    }
}
