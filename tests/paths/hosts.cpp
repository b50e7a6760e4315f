#include "paths/hosts.hpp"

#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

namespace test {
namespace {

// The lab's own adapters would be named to clients too.
constexpr const char* prepare_for_crossing = R"(set -e
    ip link set roce0 down
    ip link set iwarp0 down
    if ip rule delete pref 0 2>/dev/null; then ip rule add pref 100 lookup local; fi
    ip rule add pref 10 iif lo lookup 10)";

constexpr const char* make_crossing = R"(
    for end in "near$n 2 1" "far$n 1 2"; do
        set -- $end
        echo 1 >/proc/sys/net/ipv4/conf/$1/accept_local
        ip route add 10.1$n.0.$2 dev $1 src 10.1$n.0.$3 table 10
    done)";

std::string bring_up(const std::string& interface, int link, int host) {
    return "echo 1 >/proc/sys/net/ipv6/conf/" + interface + "/disable_ipv6; ip address add 10.1" +
           std::to_string(link) + ".0." + std::to_string(host) + "/24 dev " + interface + " && ip link set " +
           interface + " up";
}

/// Linux can take a second to report a carrier, and a listener names no address before that.
std::string await_carrier(const std::string& interface) {
    return "until ip link show " + interface + " | grep -q state.UP; do sleep 0.05; done";
}

} // namespace

OtherHost::OtherHost() {
    const auto own = std::filesystem::read_symlink("/proc/self/ns/net");
    while (std::filesystem::read_symlink("/proc/" + id() + "/ns/net") == own) uv_sleep(10);
}

void OtherHost::run(const std::string& script) const {
    shell("nsenter --net=/proc/" + id() + "/ns/net sh -c '" + script + "'");
}

Hosts::Hosts(std::string driver) : driver_(std::move(driver)) {
    if (driver_ == "rxe") {
        shell(prepare_for_crossing);
    } else {
        REQUIRE(unshare(CLONE_NEWNET) == 0);
        shell("ip link set lo up");
        far_.emplace();
    }
    for (const int link : {0, 1, 2}) add_link(link, far_ ? &*far_ : nullptr);
}

/// Devices are named across all namespaces, and those of an earlier test may still be going.
std::string Hosts::add_adapter(const std::string& interface, const std::string& owner) const {
    if (driver_ == "none" || interface.ends_with('0')) return "true";
    return "rdma link add path" + owner + interface + " type " + driver_ + " netdev " + interface;
}

void Hosts::add_link(int link, const OtherHost* host) const {
    const std::string near = "near" + std::to_string(link);
    const std::string far = "far" + std::to_string(link);
    const std::string own_id = std::to_string(getpid());
    shell("ip link add " + near + " mtu 4200 type veth peer name " + far + " mtu 4200" +
          (host ? " netns " + host->id() : ""));
    shell(bring_up(near, link, 1) + " && " + add_adapter(near, own_id));
    if (host) {
        host->run(bring_up(far, link, 2) + " && " + add_adapter(far, host->id()));
    } else {
        shell(bring_up(far, link, 2) + " && " + add_adapter(far, own_id));
        shell("set -e; n=" + std::to_string(link) + make_crossing);
    }
    shell(await_carrier(near));
    if (host) {
        host->run(await_carrier(far));
    } else {
        shell(await_carrier(far));
    }
}

void Hosts::swap_far_end(int link, const OtherHost& host) const {
    const std::string number = std::to_string(link);
    shell("ip link delete near" + number);
    add_link(link, &host);
    const std::string stub = "stub" + number;
    far_.value().run("ip link add " + stub + " type veth peer name loose" + number + " && ip link set loose" + number +
                     " up && " + bring_up(stub, link, 2) + " && " + add_adapter(stub, far_.value().id()));
    far_.value().run(await_carrier(stub));
}

void Hosts::change_queues(int link, const std::string& verb, const std::string& kind) const {
    const auto change = [&](const std::string& end) {
        return "tc qdisc " + verb + " dev " + end + std::to_string(link) + " root " + kind;
    };
    shell(change("near"));
    if (far_) {
        far_->run(change("far"));
    } else {
        shell(change("far"));
    }
}

std::unique_ptr<Child> Hosts::start_server(Rig& rig, const std::vector<std::string>& arguments) const {
    return start_server(rig, far_ ? far_->prefix() : std::vector<std::string>(), arguments);
}

std::unique_ptr<Child> Hosts::start_server(Rig& rig, std::vector<std::string> prefix,
                                           const std::vector<std::string>& arguments) {
    prefix.push_back(built("tests/paths/far_server"));
    prefix.insert(prefix.end(), arguments.begin(), arguments.end());
    auto server = std::make_unique<Child>(prefix);
    rig.await_line(*server, "listening");
    return server;
}

int link_of(const Endpoint& endpoint) {
    return endpoint.transport() == Transport::verbs ? endpoint.device().back() - '0' : 0;
}

Greeting::Greeting(const std::vector<std::string>& messages)
    : key(RemoteKey::from_bytes(std::as_bytes(std::span(messages.at(0))))) {
    std::istringstream(messages.at(1)) >> session >> last_number;
}

Side& ManagedRig::call(const std::string& address) {
    const Dialled dialled = dial(address);
    REQUIRE_MESSAGE(!dialled.error, dialled.error);
    Side& client = connected.emplace_back(dialled.endpoint);
    client.collect();
    return client;
}

Greeting ManagedRig::check_key(Side& client) {
    await_messages(client, 2);
    const Greeting greeting(client.messages);
    const std::string word = pattern(8, connected.size());
    const Outcome read;
    client.write(greeting.key, word);
    client.read(greeting.key, read.read_completion());
    CHECK_SUCCESS(await(read));
    CHECK(read.data() == word);
    return greeting;
}

} // namespace test
