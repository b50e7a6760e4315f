#include "support/raw_peer.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

namespace test {
namespace {

std::uint16_t port_of(int socket) {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin_port);
}

} // namespace

RawPeer::RawPeer(Rig& rig, std::uint16_t port) : rig_(rig) {
    sockaddr_in address{};
    uv_ip4_addr("127.0.0.1", port, &address);
    const auto* name = reinterpret_cast<const sockaddr*>(&address);
    const int made = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | (port == 0 ? SOCK_NONBLOCK : 0), 0);
    const int yes = 1;
    setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    if (port == 0) {
        listener_ = made;
        REQUIRE(bind(made, name, sizeof address) == 0);
        REQUIRE(listen(made, 8) == 0);
    } else {
        socket_ = made;
        REQUIRE(connect(made, name, sizeof address) == 0);
    }
}

RawPeer::~RawPeer() {
    hang_up();
    if (listener_ >= 0) close(listener_);
}

std::string RawPeer::address() const {
    return "127.0.0.1:" + std::to_string(port_of(listener_));
}

std::uint16_t RawPeer::local_port() const {
    return port_of(socket_);
}

void RawPeer::accept() {
    hang_up();
    rig_.poll_until([&] { return (socket_ = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0; });
}

void RawPeer::hang_up() {
    if (socket_ >= 0) close(std::exchange(socket_, -1));
}

void RawPeer::reset() {
    const linger abruptly{1, 0};
    setsockopt(socket_, SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
    hang_up();
}

void RawPeer::put(const std::string& bytes) {
    std::size_t sent = 0;
    rig_.poll_until([&] {
        const ssize_t size = send(socket_, bytes.data() + sent, bytes.size() - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0) return errno != EAGAIN; // the test learns of a reset when it reads
        return (sent += static_cast<std::size_t>(size)) == bytes.size();
    });
}

std::string RawPeer::take(std::size_t size) {
    std::string bytes;
    rig_.poll_until([&] {
        std::array<char, 65536> piece;
        while (bytes.size() < size) {
            const ssize_t got = recv(socket_, piece.data(), std::min(piece.size(), size - bytes.size()), MSG_DONTWAIT);
            if (got <= 0) return got == 0 || errno != EAGAIN;
            bytes.append(piece.data(), static_cast<std::size_t>(got));
        }
        return true;
    });
    return bytes;
}

std::string RawPeer::take_mpa_frame() {
    const std::string header = take(20);
    return header + take(wire::number_at(header, 18, 2));
}

std::string RawPeer::take_segment() {
    std::string bytes = take(2);
    const std::size_t length = wire::number_at(bytes, 0, 2);
    bytes += take((length + 5) / 4 * 4 + 2);
    std::string segment = bytes.substr(2, length);
    CHECK((bytes == wire::fpdu(segment, crc)));
    return segment;
}

std::uint64_t RawPeer::take_terminate() {
    std::string segment;
    do {
        segment = take_segment();
    } while ((wire::number_at(segment, 1, 1) & 15) != wire::terminate);
    CHECK(segment.starts_with(wire::untagged({.opcode = wire::terminate, .queue = 2}, "")));
    CHECK(take_rest().empty());
    return wire::number_at(segment, 18, 2);
}

} // namespace test
