#include "net/udp.hpp"

#include "base/pool.hpp"
#include "loop/system_errors.hpp"

namespace uvrdma::detail {
namespace {

constexpr unsigned largest_datagram = 64 * kibibyte;

void throw_if_failed(int status, const char* step) {
    if (status < 0) throw libuv_error(status, step);
}

/// libuv knows an IPv4 interface by its address, and an IPv6 one by a scope.
std::string libuv_name_of(const NetworkInterface& via) {
    if (via.address.family() == AF_INET) return via.address.host();
#ifdef _WIN32
    for (const NetworkInterface& entry : network_interfaces()) { // on Windows a scope is a number
        if (entry.name == via.name && entry.address.host().find('%') != std::string::npos) return entry.address.host();
    }
    return "::";
#else
    return "::%" + via.name;
#endif
}

} // namespace

UdpSocket::UdpSocket(Loop& loop, Handler handler) : Handle(loop, std::move(handler)) {
    open(uv_udp_init);
}

NetworkInterface UdpSocket::interface_towards(Loop& loop, const Address& group) {
    const UdpSocket probe(loop);
    const int status = uv_udp_connect(probe.get(), group.get()); // this only looks up the route
    if (status == UV_EMFILE || status == UV_ENFILE) throw_if_failed(status, "socket");
    Address local;
    int size = sizeof local;
    if (status < 0 || uv_udp_getsockname(probe.get(), local.get(), &size) < 0 || local.is_any()) {
        throw Error(std::errc::network_unreachable, "no route leads to the group: name a network_interface");
    }
    return find_interface(local.host(), group.family());
}

void UdpSocket::join(const Address& group, const NetworkInterface& via) {
    throw_if_failed(uv_udp_set_membership(get(), group.host().c_str(), libuv_name_of(via).c_str(), UV_JOIN_GROUP),
                    "joining");
}

void UdpSocket::listen(const Address& group, const NetworkInterface& via) {
#ifdef _WIN32
    const Address local = Address::any(group.family(), group.port());
#else
    // Bound to the wildcard, it would hear every group that any socket on this host has joined.
    const std::string host = group.host_without_scope();
    const Address local = *Address::numeric(group.family() == AF_INET ? host : host + "%" + via.name, group.port());
#endif
    throw_if_failed(uv_udp_bind(get(), local.get(), UV_UDP_REUSEADDR), "bind");
#ifdef IP_MULTICAST_ALL
    const int only_this_interface = 0;
    setsockopt(get()->io_watcher.fd, IPPROTO_IP, IP_MULTICAST_ALL, &only_this_interface, sizeof(int));
#endif
    join(group, via);
    const auto allocate_buffer = [](uv_handle_t* handle, std::size_t /*suggested*/, uv_buf_t* buffer) {
        // libuv reads before it calls back. Without a buffer, a child leaves the datagram to its parent.
        const bool is_inherited = loop_of(reinterpret_cast<uv_udp_t*>(handle)).is_inherited();
        void* memory = is_inherited ? nullptr : pool_allocate(largest_datagram);
        *buffer = uv_buf_init(static_cast<char*>(memory), largest_datagram);
    };
    const auto on_datagram = [](uv_udp_t* handle, ssize_t size, const uv_buf_t* buffer, const sockaddr* sender,
                                unsigned flags) {
        dispatch(handle, size, buffer, sender, flags);
        if (buffer->base) pool_free(buffer->base, largest_datagram);
    };
    throw_if_failed(uv_udp_recv_start(get(), allocate_buffer, on_datagram), "receiving");
}

void UdpSocket::prepare_sending(const NetworkInterface& via, int hop_limit) {
    throw_if_failed(uv_udp_bind(get(), via.address.get(), 0), "bind");
    throw_if_failed(uv_udp_set_multicast_interface(get(), libuv_name_of(via).c_str()), "choosing the interface");
    throw_if_failed(uv_udp_set_multicast_ttl(get(), hop_limit), "setting the hop limit");
}

bool UdpSocket::try_send(Bytes message, const Address& group) {
    if (!is_open()) throw closed_by_host_error();
    char* data = reinterpret_cast<char*>(const_cast<std::byte*>(message.data()));
    const uv_buf_t buffer = uv_buf_init(data, static_cast<unsigned>(message.size()));
    const int status = uv_udp_try_send(get(), &buffer, 1, group.get());
    if (status == UV_EAGAIN) return false;
    throw_if_failed(status, "sending");
    return true;
}

} // namespace uvrdma::detail
