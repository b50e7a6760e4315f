#include "support/cable.hpp"

#include "support/process.hpp"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

namespace test {
namespace {

constexpr const char* direct_link =
    "ip link add cable1 address 02:00:00:00:00:01 type veth peer name cable2 address 02:00:00:00:00:02";

constexpr const char* link_through_taps = R"(set -e
    for end in 1 2; do
        ip link add cable$end address 02:00:00:00:00:0$end type veth peer name tap$end mtu 9000
        ip link set tap$end up
    done)";

constexpr const char* routes = R"(set -e
    ip link set lo up
    if ip rule delete pref 0 2>/dev/null; then ip rule add pref 100 lookup local; fi
    for end in 1 2; do
        echo 1 >/proc/sys/net/ipv4/conf/cable$end/accept_local
        ip address add 203.0.113.$end/32 dev cable$end
        ip link set cable$end up
    done
    for end in 1 2; do
        other=203.0.113.$((3 - end))
        ip route add $other dev cable$end table 10$end
        ip rule add pref 20 from 203.0.113.$end to $other iif lo lookup 10$end
        ip rule add pref 20 from 203.0.113.$end to $other oif cable$end lookup 10$end # RoCE checks the way back
        # A socket that an earlier test left closing may have made an entry already.
        ip neighbour replace $other dev cable$end lladdr 02:00:00:00:00:0$((3 - end))
    done)";

// This header goes before each frame, and says that TCP has left its checksum or its segmenting to the interface.
constexpr std::size_t offload_header_size = 10;
constexpr std::size_t largest_frame = 66'000;

int open_tap(const char* interface) {
    const int tap = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    const int room = 16 << 20; // so that only the filter drops frames
    setsockopt(tap, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
    const int yes = 1;
    setsockopt(tap, SOL_PACKET, PACKET_VNET_HDR, &yes, sizeof yes);
    const sockaddr_ll place{AF_PACKET, htons(ETHERTYPE_IP), static_cast<int>(if_nametoindex(interface)), 0, 0, 0, {}};
    if (bind(tap, reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0) throw std::runtime_error("no tap");
    return tap;
}

} // namespace

Cable::Cable(Settings settings) : filter_(std::move(settings.filter)) {
    if (!shell("ip route show default").empty()) throw std::runtime_error("a cable needs a network of its own");
    shell(filter_ ? link_through_taps : direct_link);
    shell("ip link set cable1 mtu " + std::to_string(settings.near_mtu) + " && ip link set cable2 mtu " +
          std::to_string(settings.far_mtu));
    shell(routes);
    if (!settings.near_device.empty()) shell("rdma link add end1 type " + settings.near_device + " netdev cable1");
    if (!settings.far_device.empty()) shell("rdma link add end2 type " + settings.far_device + " netdev cable2");
    if (!filter_) return;
    taps_ = {open_tap("tap1"), open_tap("tap2")};
    relay_ = std::thread([this] { relay(); });
}

Cable::~Cable() {
    is_done_ = true;
    if (relay_.joinable()) relay_.join();
    for (const int tap : taps_) close(tap);
}

void Cable::cut() {
    shell("for end in 1 2; do ip rule add pref 10 iif cable$end blackhole; done");
}

void Cable::relay() {
    std::array<pollfd, 2> taps{{{taps_[0], POLLIN, 0}, {taps_[1], POLLIN, 0}}};
    std::vector<unsigned char> frame(largest_frame);
    while (!is_done_) {
        poll(taps.data(), taps.size(), 50);
        for (std::size_t from = 0; from < taps.size(); ++from) {
            if (taps[from].revents == 0) continue;
            const ssize_t size = recv(taps[from].fd, frame.data(), frame.size(), MSG_DONTWAIT);
            if (size <= 0) continue;
            const auto arrived = std::span(frame).first(static_cast<std::size_t>(size));
            if (filter_(arrived.subspan(offload_header_size), from == 0)) {
                send(taps[1 - from].fd, arrived.data(), arrived.size(), 0);
            }
        }
    }
}

} // namespace test
