#include "announcement.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include <cstdint>
#include <iomanip>
#include <sstream>
#include <system_error>

namespace dtest {
namespace {

constexpr std::uint16_t tcp_port = 15828;
constexpr std::size_t announcement_size = 128;

sockaddr_in address_of(const std::string& host) {
    return {AF_INET, htons(tcp_port), {inet_addr(host.c_str())}, {}};
}

} // namespace

std::string make_announcement(const std::string& host, const std::string& provider) {
    std::ostringstream text;
    text << "0000:00000000:00000000:"; // fields for providers that do not use IP addresses
    text << std::hex << std::setfill('0') << std::setw(8) << address_of(host).sin_addr.s_addr;
    text << ':' << provider;
    std::string announcement = text.str();
    announcement.resize(announcement_size);
    return announcement;
}

std::optional<std::string> fetch_announcement(const std::string& host) {
    const sockaddr_in address = address_of(host);
    const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    std::string announcement(announcement_size, '\0');
    const bool is_connected = connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    const ssize_t size = is_connected ? recv(server, announcement.data(), announcement_size, MSG_WAITALL) : 0;
    close(server);
    if (size != std::ssize(announcement)) return std::nullopt;
    return announcement;
}

Announcer::Announcer(const std::string& host)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    const sockaddr_in address = address_of(host);
    const int yes = 1;
    setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    const bool is_bound = bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    if (is_bound && listen(listener_, 1) == 0) return;
    const int cause = errno;
    close(listener_);
    throw std::system_error(cause, std::generic_category(), "cannot listen for dtest's client");
}

Announcer::~Announcer() {
    close(listener_);
}

bool Announcer::try_to_tell(const std::string& announcement) const {
    const int client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (client < 0) return false;
    const ssize_t size = send(client, announcement.data(), announcement.size(), MSG_NOSIGNAL);
    close(client);
    return size == std::ssize(announcement);
}

} // namespace dtest
