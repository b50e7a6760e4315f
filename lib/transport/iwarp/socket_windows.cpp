#include "transport/iwarp/socket.hpp"

#include "loop/error_numbers.hpp"
#include "loop/system_errors.hpp"

#include <mstcpip.h>

#include <algorithm>
#include <array>

namespace uvrdma::detail::iwarp {
namespace {

constexpr int keep_alive_probes = 10;
constexpr int tcp_max_retransmission_time = 5; // TCP_MAXRT, which MinGW's headers lack
constexpr std::size_t ethernet_segment_size = 1440;
// A buffer's length has 32 bits.
constexpr std::size_t longest_part = std::size_t{1} << 30;

WSABUF as_buffer(Bytes part) {
    return {static_cast<ULONG>(std::min(part.size(), longest_part)),
            reinterpret_cast<char*>(const_cast<std::byte*>(part.data()))};
}

bool make_private_and_non_blocking(SOCKET socket) {
    u_long yes = 1;
    SetHandleInformation(reinterpret_cast<HANDLE>(socket), HANDLE_FLAG_INHERIT, 0); // NOLINT(performance-no-int-to-ptr)
    return ioctlsocket(socket, static_cast<long>(FIONBIO), &yes) == 0;
}

} // namespace

int Socket::last_error() {
    return as_errno(WSAGetLastError());
}

int Socket::as_errno(int system_code) {
    return errno_of_winsock(system_code);
}

// Windows allows a restart as it is, and its SO_REUSEADDR would let others take the port.
void Socket::allow_restart() {}

Socket Socket::open(int family) {
    Socket socket;
    socket.descriptor_ = SocketDescriptor(
        WSASocketW(family, SOCK_STREAM, 0, nullptr, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT));
    if (!socket || !make_private_and_non_blocking(socket.descriptor())) throw system_error(last_error(), "socket");
    return socket;
}

int Socket::accept(Socket& accepted, Address& peer) {
    int size = sizeof peer;
    accepted.descriptor_ = SocketDescriptor(::accept(descriptor(), peer.get(), &size));
    if (!accepted || !make_private_and_non_blocking(accepted.descriptor())) return last_error();
    return 0;
}

void Socket::tune(std::chrono::milliseconds keep_alive_timeout) {
    set_option(IPPROTO_TCP, TCP_NODELAY, 1);
    if (keep_alive_timeout.count() == 0) return;
    const auto time_ms = static_cast<ULONG>(std::min<std::int64_t>(keep_alive_timeout.count(), INT32_MAX));
    tcp_keepalive probing{1, time_ms / 3, time_ms / 2 / keep_alive_probes};
    DWORD unused = 0;
    WSAIoctl(descriptor(), SIO_KEEPALIVE_VALS, &probing, sizeof probing, nullptr, 0, &unused, nullptr, nullptr);
    set_option(IPPROTO_TCP, tcp_max_retransmission_time, static_cast<int>(time_ms / 1000));
}

void Socket::use_cheapest_congestion_control() {} // on Windows, no socket has a choice

std::ptrdiff_t Socket::send(Bytes bytes) {
    return send(std::span(&bytes, 1));
}

std::ptrdiff_t Socket::send(std::span<const Bytes> parts) {
    std::array<WSABUF, max_parts> buffers;
    std::transform(parts.begin(), parts.end(), buffers.begin(), as_buffer);
    DWORD sent = 0;
    const auto count = static_cast<DWORD>(parts.size());
    if (WSASend(descriptor(), buffers.data(), count, &sent, 0, nullptr, nullptr) != 0) return -last_error();
    return static_cast<std::ptrdiff_t>(sent);
}

std::ptrdiff_t Socket::receive(MutableBytes first, MutableBytes second) {
    std::array buffers{as_buffer(first), as_buffer(second)};
    const DWORD skipped = first.empty() ? 1 : 0;
    DWORD received = 0;
    DWORD flags = 0;
    const DWORD count = 2 - skipped;
    if (WSARecv(descriptor(), &buffers[skipped], count, &received, &flags, nullptr, nullptr) != 0) return -last_error();
    return static_cast<std::ptrdiff_t>(received);
}

std::size_t Socket::max_segment_size() const {
    return ethernet_segment_size;
}

// Nothing needs to be known here, since TCP_MAXRT makes Windows itself give up on unacknowledged data.
Socket::Delivery Socket::delivery() const {
    return {};
}

// Windows cannot tell when its queue is empty.
void Socket::watch_unsent_data() {}

void Socket::shut_down_sending() {
    shutdown(descriptor(), SD_SEND);
}

} // namespace uvrdma::detail::iwarp
