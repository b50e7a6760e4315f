#include "encryption/tap.hpp"

#include "support/data.hpp"
#include "support/wire.hpp"

#include <doctest/doctest.h>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace test {
namespace {

/// The size of the `unit` with which `bytes` begin, if its header is there.
std::optional<std::size_t> size_of(Unit unit, std::string_view bytes) {
    constexpr std::size_t mpa_header_size = 20;
    const std::string header(bytes.substr(0, mpa_header_size));
    if (unit == Unit::mpa_frame && header.size() == mpa_header_size) {
        return mpa_header_size + wire::number_at(header, 18, 2);
    }
    if (unit == Unit::fpdu && header.size() >= 2) {
        const std::size_t padded_size = (2 + wire::number_at(header, 0, 2) + 3) / 4 * 4;
        return padded_size + 4;
    }
    if (unit == Unit::tls_record && header.size() >= record_header_size) {
        return record_header_size + wire::number_at(header, 3, 2);
    }
    return std::nullopt;
}

/// The port that `getsockname` or `getpeername` tells, or 0.
std::uint16_t port_from(int (*get_name)(int, sockaddr*, socklen_t*), int descriptor) {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    get_name(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
    return address.sin_family == AF_INET ? ntohs(address.sin_port) : 0;
}

/// Gives a new socket and a port of loopback to `bind` or `connect`.
int open_socket(int (*attach)(int, const sockaddr*, socklen_t), std::uint16_t port) {
    const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const int yes = 1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    // The kernel would let the buffer grow, and take megabytes that the tap has not asked for.
    const int buffer_size = 128 * KiB;
    setsockopt(descriptor, SOL_SOCKET, SO_RCVBUF, &buffer_size, sizeof buffer_size);
    sockaddr_in address{};
    uv_ip4_addr("127.0.0.1", port, &address);
    CHECK(attach(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    return descriptor;
}

} // namespace

void Lane::pass(std::string_view bytes) {
    if (!ending_) output_ += bytes;
}

void Lane::cut(Ending ending) {
    if (!ending_) ending_ = ending;
}

void Lane::restart(std::vector<Unit> script) {
    script_ = std::move(script);
    unit_count_ = 0;
    position_ = 0;
    input_.clear();
    output_.clear();
    has_input_ended_ = false;
    ending_.reset();
}

void Lane::take(std::string_view bytes) {
    allowance -= bytes.size();
    input_ += bytes;
    std::string_view rest = input_;
    while (true) {
        const std::optional<std::size_t> size = size_of(script_[std::min(unit_count_, script_.size() - 1)], rest);
        if (!size || *size > rest.size()) break;
        if (on_unit) {
            on_unit(std::string(rest.substr(0, *size)));
        } else {
            pass(rest.substr(0, *size));
        }
        rest.remove_prefix(*size);
        position_ += *size;
        ++unit_count_;
    }
    input_.erase(0, input_.size() - rest.size());
}

void Lane::take_end() {
    has_input_ended_ = true;
    pass(input_);
    // Also for a reset, since a FIN is the easier to mistake for a clean end.
    cut(Ending::fin);
}

bool Lane::wants_input() const {
    return !has_input_ended_ && allowance > 0 && output_.size() < MiB;
}

/// Owns a descriptor, and the handle that polls it.
class Tap::Socket {
public:
    Socket(uv_loop_t& loop, int descriptor, std::function<void()> on_ready)
        : descriptor_(descriptor), on_ready_(std::move(on_ready)) {
        uv_poll_init_socket(&loop, poll_, descriptor); // which also makes it non-blocking
        poll_->data = this;
    }
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    ~Socket() {
        uv_close(reinterpret_cast<uv_handle_t*>(poll_),
                 [](uv_handle_t* handle) { delete reinterpret_cast<uv_poll_t*>(handle); });
        close(descriptor_);
    }

    int descriptor() const { return descriptor_; }

    void watch(bool for_input, bool for_room) {
        const int events = (for_input ? UV_READABLE : 0) | (for_room ? UV_WRITABLE : 0);
        uv_poll_start(poll_, events, [](uv_poll_t* poll, int /*status*/, int /*events*/) {
            // A copy, because the call may destroy the socket.
            const std::function<void()> on_ready = static_cast<Socket*>(poll->data)->on_ready_;
            on_ready();
        });
    }

private:
    int descriptor_;
    std::function<void()> on_ready_;
    uv_poll_t* poll_ = new uv_poll_t{};
};

Tap::Tap(uv_loop_t& loop, std::uint16_t servers_port, bool has_secret)
    : loop_(loop), servers_port_(servers_port), has_secret_(has_secret), scratch_(256 * KiB),
      listener_(std::make_unique<Socket>(loop, open_socket(bind, 0), [this] { accept(); })) {
    REQUIRE(listen(listener_->descriptor(), 8) == 0);
    listener_->watch(true, false);
}

Tap::~Tap() = default;

std::string Tap::address() const {
    return "127.0.0.1:" + std::to_string(port_from(getsockname, listener_->descriptor()));
}

void Tap::pump() {
    if (client_) read(*client_, to_server);
    if (server_) read(*server_, to_client);
    write(to_server, server_);
    write(to_client, client_);
    if (!client_) to_server.cut(Ending::fin);
    if (!server_) to_client.cut(Ending::fin);
    write(to_server, server_);
    write(to_client, client_);
    if (client_) client_->watch(to_server.wants_input(), !to_client.output_.empty());
    if (server_) server_->watch(to_client.wants_input(), !to_server.output_.empty());
}

void Tap::hang_up() {
    to_server.cut(Ending::fin);
    to_client.cut(Ending::fin);
    pump();
}

int Tap::senders_socket(const Lane& lane) const {
    const int own = (&lane == &to_server ? client_ : server_)->descriptor();
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        const int other = std::stoi(entry.path().filename());
        if (port_from(getsockname, other) != port_from(getpeername, own)) continue;
        if (port_from(getpeername, other) == port_from(getsockname, own)) return other;
    }
    FAIL("the sender has no socket");
    return -1;
}

void Tap::accept() {
    const int caller = accept4(listener_->descriptor(), nullptr, nullptr, SOCK_CLOEXEC);
    if (caller < 0) return;
    client_ = std::make_unique<Socket>(loop_, caller, [this] { pump(); });
    server_ = std::make_unique<Socket>(loop_, open_socket(connect, servers_port_), [this] { pump(); });
    if (has_secret_) {
        to_server.restart({Unit::mpa_frame, Unit::fpdu, Unit::fpdu, Unit::tls_record});
        to_client.restart({Unit::mpa_frame, Unit::fpdu, Unit::mpa_frame, Unit::tls_record});
    } else {
        to_server.restart({Unit::mpa_frame, Unit::fpdu});
        to_client.restart({Unit::mpa_frame, Unit::fpdu});
    }
    pump();
}

void Tap::read(const Socket& from, Lane& lane) {
    if (!lane.wants_input()) return;
    const ssize_t result = recv(from.descriptor(), scratch_.data(), std::min(scratch_.size(), lane.allowance), 0);
    if (result < 0 && errno == EAGAIN) return;
    if (result <= 0) {
        lane.take_end();
        return;
    }
    const auto size = static_cast<std::size_t>(result);
    bytes_taken_ += size;
    lane.take({scratch_.data(), size});
}

void Tap::write(Lane& lane, std::unique_ptr<Socket>& to) {
    if (!to) {
        lane.output_.clear();
        return;
    }
    if (!lane.output_.empty()) {
        const ssize_t sent = send(to->descriptor(), lane.output_.data(), lane.output_.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN) return;
        lane.output_.erase(0, sent < 0 ? lane.output_.size() : static_cast<std::size_t>(sent));
    }
    if (!lane.output_.empty()) return;
    if (lane.ending_ == Ending::fin) shutdown(to->descriptor(), SHUT_WR);
    if (lane.ending_ == Ending::reset) {
        const linger abruptly{1, 0};
        setsockopt(to->descriptor(), SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
        to.reset();
    }
}

} // namespace test
