#include "net/host_notices.hpp"

#include "loop/standard_descriptors.hpp"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>
#include <string_view>

namespace uvrdma::detail {
namespace {

constexpr unsigned kernel_device_events = 1;
constexpr unsigned address_events = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
constexpr int notices_per_turn = 64;

Descriptor subscribe(int protocol, unsigned groups) {
    Descriptor made(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
    const sockaddr_nl own{AF_NETLINK, 0, 0, groups};
    if (made && bind(made.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own) == 0) return made;
    return {};
}

bool is_for_device_events(const Descriptor& socket) {
    int protocol = 0;
    socklen_t size = sizeof protocol;
    getsockopt(socket.get(), SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
    return protocol == NETLINK_KOBJECT_UEVENT;
}

} // namespace

std::vector<Descriptor> open_notice_sockets() {
    const StandardDescriptorGuard guard;
    std::vector<Descriptor> sockets;
    sockets.push_back(subscribe(NETLINK_ROUTE, address_events));
    sockets.push_back(subscribe(NETLINK_KOBJECT_UEVENT, kernel_device_events));
    std::erase_if(sockets, [](const Descriptor& socket) { return !socket; });
    return sockets;
}

bool take_notices(const Descriptor& socket) {
    bool matters = !is_for_device_events(socket);
    std::array<char, 2048> notice;
    for (int count = 0; count < notices_per_turn; ++count) {
        const ssize_t size = recv(socket.get(), notice.data(), notice.size(), 0);
        if (size < 0) return matters || errno == ENOBUFS; // ENOBUFS means that notices were lost
        const std::string_view text(notice.data(), static_cast<std::size_t>(size));
        if (text.find("infiniband") != std::string_view::npos) matters = true;
    }
    return matters;
}

} // namespace uvrdma::detail
