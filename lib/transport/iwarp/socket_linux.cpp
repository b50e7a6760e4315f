#include "transport/iwarp/socket.hpp"

#include "loop/standard_descriptors.hpp"
#include "loop/system_errors.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace uvrdma::detail::iwarp {
namespace {

constexpr int fewest_keep_alive_probes = 2;
constexpr int most_keep_alive_probes = 3;
constexpr int longest_keep_alive_interval_s = 32767;
constexpr int tcp_rto_max_ms = 44; // TCP_RTO_MAX_MS, since Linux 6.15
constexpr int longest_rto_ms = 120'000;

std::ptrdiff_t count_or_error(ssize_t result) {
    if (result >= 0) return result;
    return errno == EINTR ? -EAGAIN : -errno;
}

int send_flags(const Socket& socket) {
    return socket.keeps_sends_apart() ? MSG_NOSIGNAL | MSG_EOR : MSG_NOSIGNAL;
}

} // namespace

int Socket::last_error() {
    return errno;
}

int Socket::as_errno(int system_code) {
    return system_code;
}

void Socket::allow_restart() {
    set_option(SOL_SOCKET, SO_REUSEADDR, 1);
}

Socket Socket::open(int family) {
    const StandardDescriptorGuard guard;
    Socket socket;
    socket.descriptor_ = SocketDescriptor(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket) throw system_error(errno, "socket");
    return socket;
}

int Socket::accept(Socket& accepted, Address& peer) {
    const StandardDescriptorGuard guard;
    socklen_t size = sizeof peer;
    const int number = accept4(descriptor(), peer.get(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (number < 0) return errno;
    accepted.descriptor_ = SocketDescriptor(number);
    return 0;
}

void Socket::tune(std::chrono::milliseconds keep_alive_timeout) {
    set_option(IPPROTO_TCP, TCP_NODELAY, 1);
    if (keep_alive_timeout.count() == 0) return;
    const std::int64_t time_s = keep_alive_timeout.count() / 8 * 7 / 1000; // kernel timers run up to an eighth late
    const auto interval_s = static_cast<int>(
        std::clamp<std::int64_t>(time_s / (most_keep_alive_probes + 1), 1, longest_keep_alive_interval_s));
    set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(IPPROTO_TCP, TCP_KEEPIDLE, interval_s);
    set_option(IPPROTO_TCP, TCP_KEEPINTVL, interval_s);
    const int probes = time_s > most_keep_alive_probes ? most_keep_alive_probes : fewest_keep_alive_probes;
    set_option(IPPROTO_TCP, TCP_KEEPCNT, probes);
    // Otherwise the probes of a closed window back off to two minutes, and a death in between goes unnoticed.
    set_option(IPPROTO_TCP, tcp_rto_max_ms, std::min(interval_s * 1000, longest_rto_ms));
}

// Any process may choose Reno. BBR, which many hosts use, paces its sends, and slows scattered transfers by a quarter.
void Socket::use_cheapest_congestion_control() {
    constexpr std::string_view name = "reno";
    setsockopt(descriptor(), IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size());
}

std::ptrdiff_t Socket::send(Bytes bytes) {
    return count_or_error(::send(descriptor(), bytes.data(), bytes.size(), send_flags(*this)));
}

std::ptrdiff_t Socket::send(std::span<const Bytes> parts) {
    if (parts.size() == 1) return send(parts.front());
    std::array<iovec, max_parts> vectors;
    std::transform(parts.begin(), parts.end(), vectors.begin(), [](Bytes part) {
        return iovec{const_cast<std::byte*>(part.data()), part.size()};
    });
    msghdr message{};
    message.msg_iov = vectors.data();
    message.msg_iovlen = parts.size();
    return count_or_error(sendmsg(descriptor(), &message, send_flags(*this)));
}

std::ptrdiff_t Socket::receive(MutableBytes first, MutableBytes second) {
    if (first.empty()) return count_or_error(recv(descriptor(), second.data(), second.size(), 0));
    std::array vectors{iovec{first.data(), first.size()}, iovec{second.data(), second.size()}};
    msghdr message{};
    message.msg_iov = vectors.data();
    message.msg_iovlen = vectors.size();
    return count_or_error(recvmsg(descriptor(), &message, 0));
}

std::size_t Socket::max_segment_size() const {
    return static_cast<std::size_t>(get_option(IPPROTO_TCP, TCP_MAXSEG));
}

Socket::Delivery Socket::delivery() const {
    int queued = 0;
    tcp_info info{};
    socklen_t size = sizeof info;
    if (ioctl(descriptor(), SIOCOUTQ, &queued) != 0 || queued == 0) return {};
    getsockopt(descriptor(), IPPROTO_TCP, TCP_INFO, &info, &size);
    const bool sent_since_ack = info.tcpi_unacked > 0 && info.tcpi_last_data_sent <= info.tcpi_last_ack_recv;
    return {.has_backlog = true,
            .is_unanswered = sent_since_ack || info.tcpi_probes > 0,
            .silence = std::chrono::milliseconds(info.tcpi_last_ack_recv)};
}

void Socket::watch_unsent_data() {
    set_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
}

void Socket::shut_down_sending() {
    shutdown(descriptor(), SHUT_WR);
}

} // namespace uvrdma::detail::iwarp
