#include "shared_memory/raw_side.hpp"

#include <sys/un.h>
#include <unistd.h>

#include <cstring>

namespace test {
namespace {

/// `join` is bind or connect.
File open_locally(const std::string& id, int (*join)(int, const sockaddr*, socklen_t)) {
    std::string name = "uvrdma-" + to_hex(id);
    std::erase(name, ' ');
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    name.copy(address.sun_path + 1, name.size());
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
    File made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    REQUIRE(join(made.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0);
    return made;
}

struct Envelope {
    explicit Envelope(std::string& bytes) : vector{bytes.data(), bytes.size()} {
        header.msg_iov = &vector;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }

    iovec vector;
    msghdr header{};
    alignas(cmsghdr) std::array<char, 64> control{};
};

} // namespace

std::string offering_hello() {
    return from_hex("75767264 01 18 00 00 0019 0100 1000 0020 0000000000100000");
}

File::~File() {
    if (number_ >= 0) close(number_);
}

File listen_locally(const std::string& id) {
    File listener = open_locally(id, bind);
    REQUIRE(listen(listener.get(), 1) == 0);
    return listener;
}

File connect_locally(const std::string& id) {
    return open_locally(id, connect);
}

void put_packet(const File& socket, const std::string& bytes, const std::vector<int>& files) {
    std::string copy = bytes;
    Envelope envelope(copy);
    const std::size_t size = files.size() * sizeof(int);
    envelope.header.msg_controllen = files.empty() ? 0 : CMSG_SPACE(size);
    if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(size);
        std::memcpy(CMSG_DATA(rights), files.data(), size);
    }
    REQUIRE(sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) == std::ssize(bytes));
}

Packet take_packet(Rig& rig, const File& socket) {
    std::string bytes(256, '\0');
    Envelope envelope(bytes);
    ssize_t size = 0;
    rig.poll_until([&] {
        size = recvmsg(socket.get(), &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        return size >= 0 || errno != EAGAIN;
    });
    if (size <= 0) return {"", File()};
    int file = -1;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) std::memcpy(&file, CMSG_DATA(rights), sizeof file);
    return {bytes.substr(0, static_cast<std::size_t>(size)), File(file)};
}

std::string RawTalk::hear(char type) {
    const std::string message = take_segment().substr(18);
    REQUIRE_MESSAGE(message.front() == type, message);
    return message.substr(1);
}

} // namespace test
