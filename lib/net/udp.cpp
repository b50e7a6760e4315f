#include "net/udp.hpp"

#include "base/pool.hpp"
#include "loop/system_errors.hpp"

namespace uvrdma::detail {
namespace {

constexpr unsigned largest_datagram = 64 * kibibyte;

void check(int status, const char* step) {
    if (status < 0) throw libuv_error(status, step);
}

/// libuv knows an IPv4 interface by its address, and an IPv6 one by a scope.
std::string in_libuv_terms(const NetworkInterface& way) {
    if (way.address.family() == AF_INET) return way.address.host();
#ifdef _WIN32
    for (const NetworkInterface& entry : network_interfaces()) { // a scope is a number here
        if (entry.name == way.name && entry.address.host().find('%') != std::string::npos) return entry.address.host();
    }
    return "::";
#else
    return "::%" + way.name;
#endif
}

void lend_room(uv_handle_t* /*handle*/, std::size_t /*suggested*/, uv_buf_t* room) {
    *room = uv_buf_init(static_cast<char*>(pool_allocate(largest_datagram)), largest_datagram);
}

} // namespace

UdpSocket::UdpSocket(Loop& loop, Handler handler) : Handle(loop, std::move(handler)) {
    uv_udp_init(loop.uv(), get());
}

NetworkInterface UdpSocket::way_to(Loop& loop, const Address& group) {
    const UdpSocket probe(loop);
    const int status = uv_udp_connect(probe.get(), group.get()); // it sends nothing
    if (status == UV_EMFILE || status == UV_ENFILE) check(status, "socket");
    Address local;
    int size = sizeof local;
    if (status < 0 || uv_udp_getsockname(probe.get(), local.get(), &size) < 0 || local.is_any()) {
        throw Error(std::errc::network_unreachable, "no route leads to the group: name a network_interface");
    }
    return find_interface(local.host(), group.family());
}

void UdpSocket::join(const Address& group, const NetworkInterface& way) {
    check(uv_udp_set_membership(get(), group.host().c_str(), in_libuv_terms(way).c_str(), UV_JOIN_GROUP), "joining");
}

void UdpSocket::listen(const Address& group, const NetworkInterface& way) {
#ifdef _WIN32
    const Address local = Address::any(group.family(), group.port());
#else
    // Bound to the wildcard, it would hear every group that any socket on this host has joined.
    const std::string host = group.host_without_scope();
    const Address local = *Address::numeric(group.family() == AF_INET ? host : host + "%" + way.name, group.port());
#endif
    check(uv_udp_bind(get(), local.get(), UV_UDP_REUSEADDR), "bind");
#ifdef IP_MULTICAST_ALL
    const int only_this_interface = 0;
    setsockopt(get()->io_watcher.fd, IPPROTO_IP, IP_MULTICAST_ALL, &only_this_interface, sizeof(int));
#endif
    join(group, way);
    const auto take = [](uv_udp_t* handle, ssize_t size, const uv_buf_t* room, const sockaddr* sender, unsigned flags) {
        fire(handle, size, room, sender, flags);
        if (room->base) pool_free(room->base, largest_datagram);
    };
    check(uv_udp_recv_start(get(), lend_room, take), "receiving");
}

void UdpSocket::prepare_sending(const NetworkInterface& way, int hop_limit) {
    check(uv_udp_bind(get(), way.address.get(), 0), "bind");
    check(uv_udp_set_multicast_interface(get(), in_libuv_terms(way).c_str()), "choosing the interface");
    check(uv_udp_set_multicast_ttl(get(), hop_limit), "setting the hop limit");
}

bool UdpSocket::try_send(Bytes message, const Address& group) {
    char* data = reinterpret_cast<char*>(const_cast<std::byte*>(message.data()));
    const uv_buf_t buffer = uv_buf_init(data, static_cast<unsigned>(message.size()));
    const int status = uv_udp_try_send(get(), &buffer, 1, group.get());
    if (status == UV_EAGAIN) return false;
    check(status, "sending");
    return true;
}

} // namespace uvrdma::detail
