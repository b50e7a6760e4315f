#include "transport/shm/local_socket.hpp"

#include "base/errors.hpp"
#include "loop/standard_descriptors.hpp"
#include "loop/system_errors.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>

namespace uvrdma::detail::shm {
namespace {

constexpr std::size_t max_packet_size = 256;
constexpr int backlog = 64;

class AbstractAddress {
public:
    explicit AbstractAddress(Bytes id) {
        constexpr std::string_view digits = "0123456789abcdef";
        std::string name = "uvrdma-";
        for (const std::byte byte : id) {
            name += digits[std::to_integer<std::size_t>(byte >> 4)];
            name += digits[std::to_integer<std::size_t>(byte) % digits.size()];
        }
        address_.sun_family = AF_UNIX;
        const std::size_t size = name.copy(address_.sun_path + 1, sizeof address_.sun_path - 1);
        size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size);
    }

    const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
    socklen_t size() const { return size_; }

private:
    sockaddr_un address_{};
    socklen_t size_;
};

/// What sendmsg and recvmsg take, with room for a file.
struct Envelope {
    Envelope(void* data, std::size_t size) : vector{data, size} {
        header.msg_iov = &vector;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }

    iovec vector;
    msghdr header{};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

bool would_block() {
    return errno == EAGAIN || errno == EINTR;
}

/// For a call that has failed. A peer that hangs up with unread packets resets the socket.
bool has_hung_up() {
    return errno == EPIPE || errno == ECONNRESET;
}

void throw_unless_hung_up(const char* call) {
    if (!has_hung_up()) throw system_error(errno, call);
}

} // namespace

LocalSocket LocalSocket::open() {
    const StandardDescriptorGuard guard;
    SocketDescriptor descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!descriptor) throw system_error(errno, "opening a Unix socket");
    return LocalSocket(std::move(descriptor));
}

LocalSocket LocalSocket::listen(Bytes id) {
    LocalSocket socket = open();
    const AbstractAddress address(id);
    if (bind(socket.descriptor(), address.get(), address.size()) != 0 || ::listen(socket.descriptor(), backlog) != 0) {
        throw system_error(errno, "listening on a Unix socket");
    }
    return socket;
}

LocalSocket LocalSocket::connect(Bytes id) {
    LocalSocket socket = open();
    const AbstractAddress address(id);
    if (::connect(socket.descriptor(), address.get(), address.size()) != 0) {
        throw system_error(errno, "connecting to the server's Unix socket");
    }
    return socket;
}

std::optional<LocalSocket> LocalSocket::accept() {
    // Without a free descriptor, `accept4` fails even before anyone has called, and the caller would never learn why.
    pollfd listener{descriptor(), POLLIN, 0};
    if (poll(&listener, 1, 0) == 0) return std::nullopt;
    const StandardDescriptorGuard guard;
    SocketDescriptor caller(accept4(descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (caller) return LocalSocket(std::move(caller));
    if (would_block() || errno == ECONNABORTED) return std::nullopt;
    throw system_error(errno, "accepting on a Unix socket");
}

void LocalSocket::send(Bytes bytes, const Descriptor& file) {
    Envelope envelope(const_cast<std::byte*>(bytes.data()), bytes.size());
    if (file) {
        cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(sizeof(int));
        const int number = file.get();
        std::memcpy(CMSG_DATA(rights), &number, sizeof number);
    } else {
        envelope.header.msg_controllen = 0;
    }
    if (sendmsg(descriptor(), &envelope.header, MSG_NOSIGNAL) < 0) throw_unless_hung_up("sending on a Unix socket");
}

std::optional<std::string> LocalSocket::receive() {
    std::array<char, max_packet_size> bytes{};
    const ssize_t size = recv(descriptor(), bytes.data(), bytes.size(), 0);
    if (size >= 0) return std::string(bytes.data(), static_cast<std::size_t>(size));
    if (would_block()) return std::nullopt;
    throw_unless_hung_up("receiving on a Unix socket");
    return "";
}

std::optional<LocalSocket::Packet> LocalSocket::receive_with_file() {
    std::array<char, max_packet_size> bytes{};
    Envelope envelope(bytes.data(), bytes.size());
    envelope.header.msg_controllen = CMSG_LEN(sizeof(int)); // the padding would be room for a second file
    const StandardDescriptorGuard guard;
    const ssize_t size = recvmsg(descriptor(), &envelope.header, MSG_CMSG_CLOEXEC);
    if (size < 0) {
        if (would_block()) return std::nullopt;
        throw_unless_hung_up("receiving on a Unix socket");
        return Packet{};
    }

    Packet packet;
    const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int))) {
        int number = 0;
        std::memcpy(&number, CMSG_DATA(rights), sizeof number);
        packet.file = Descriptor(number);
    }
    if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) {
        if (packet.file) throw protocol_error("sent more than one file");
        throw Error(std::errc::too_many_files_open, "the server's file did not arrive: there are too many open files "
                                                    "(ulimit -n), or a security module forbids it");
    }
    packet.bytes.assign(bytes.data(), static_cast<std::size_t>(size));
    return packet;
}

int LocalSocket::ring_bell() noexcept {
    const char bell = 0;
    if (::send(descriptor(), &bell, 1, MSG_NOSIGNAL) == 1) return 0;
    // A socket that is full is readable already, and one that the peer has left will say so by itself.
    return errno == EAGAIN || has_hung_up() ? 0 : errno;
}

bool LocalSocket::answer_bell() noexcept {
    char bell = 0;
    const ssize_t size = recv(descriptor(), &bell, 1, 0);
    return size > 0 || (size < 0 && would_block());
}

} // namespace uvrdma::detail::shm
