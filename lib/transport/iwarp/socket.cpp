#include "transport/iwarp/socket.hpp"

#include "loop/system_errors.hpp"

#include <cerrno>

namespace uvrdma::detail::iwarp {

Socket Socket::listen(const Address& address) {
    Socket socket = open(address.family());
    if (address.family() == AF_INET6) socket.set_option(IPPROTO_IPV6, IPV6_V6ONLY, 1);
    socket.bind(address);
    if (::listen(socket.descriptor(), SOMAXCONN) != 0) throw system_error(last_error());
    return socket;
}

void Socket::bind(const Address& address) {
    allow_restart();
    if (::bind(descriptor(), address.get(), address.size()) == 0) return;
    const int error = last_error();
    if (error == EADDRNOTAVAIL) {
        throw Error(std::errc::address_not_available, address.host() + " is not an address of this machine");
    }
    if (error == EINVAL) address.check_scope();
    if (error == EACCES && address.port() < 1024) {
        throw Error(std::errc::permission_denied, "a port below 1024 needs privileges");
    }
    throw system_error(error);
}

void Socket::start_connecting(const Address& peer) {
    if (::connect(descriptor(), peer.get(), peer.size()) == 0) return;
#ifdef _WIN32
    if (last_error() == EAGAIN) return;
#endif
    const int error = last_error();
    if (error == EINVAL) peer.check_scope();
    if (error == EADDRNOTAVAIL) {
        throw Error(std::errc::address_not_available,
                    "this host has no free port, or no address, to call from (net.ipv4.ip_local_port_range)");
    }
    if (error != EINPROGRESS) throw system_error(error);
}

int Socket::take_error() {
    return as_errno(get_option(SOL_SOCKET, SO_ERROR));
}

Address Socket::local_address() const {
    Address address;
    socklen_t size = sizeof address;
    getsockname(descriptor(), address.get(), &size);
    return address;
}

bool Socket::set_option(int level, int option, int value) {
    return setsockopt(descriptor(), level, option, reinterpret_cast<const char*>(&value), sizeof value) == 0;
}

int Socket::get_option(int level, int option) const {
    int value = 0;
    socklen_t size = sizeof value;
    getsockopt(descriptor(), level, option, reinterpret_cast<char*>(&value), &size);
    return value;
}

void Socket::set_traffic_class(int family, std::uint8_t traffic_class) {
    const int level = family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
    const int option = family == AF_INET ? IP_TOS : IPV6_TCLASS;
    if (!set_option(level, option, traffic_class)) throw system_error(last_error(), "setting the traffic class");
}

} // namespace uvrdma::detail::iwarp
