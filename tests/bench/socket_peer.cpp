// What uvrdma's software transport is measured against: sockets with no protocol at all, on this host.
//
//   socket_peer serve|call PORT uv-latency|pipe-latency|stream SIZE SECONDS
//
//   uv-latency    a sleeping uv_tcp_t echo; the caller prints the median round trip in microseconds
//   pipe-latency  the same with a uv_pipe_t on a Unix socket
//   stream        one way on bare TCP sockets that spin; the server prints megabytes per second

#include "bare_socket.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <iostream>
#include <string>
#include <sys/un.h>
#include <unistd.h>
#include <uv.h>
#include <vector>

using namespace bench;

namespace {

int open_unix_socket(bool serves, int port) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    const std::size_t size =
        ("socket_peer:" + std::to_string(port)).copy(address.sun_path + 1, sizeof address.sun_path - 1);
    const auto address_size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size);
    return join_peer(serves, reinterpret_cast<const sockaddr*>(&address), address_size);
}

struct PingPong {
    bool serves;
    std::vector<char> message;
    std::uint64_t deadline_ns;
    std::size_t received = 0;
    std::uint64_t began_ns = uv_hrtime();
    std::vector<std::uint64_t> round_trips{};

    void send(uv_stream_t* socket) {
        const uv_buf_t bytes{message.data(), message.size()};
        check(uv_try_write(socket, &bytes, 1) == static_cast<int>(message.size()), "write");
    }

    void on_read(uv_stream_t* socket, ssize_t size) {
        if (size < 0) {
            uv_stop(socket->loop);
            return;
        }
        received += static_cast<std::size_t>(size);
        if (received < message.size()) return;
        received = 0;
        if (!serves) {
            const std::uint64_t now_ns = uv_hrtime();
            round_trips.push_back(now_ns - began_ns);
            began_ns = now_ns;
            if (now_ns > deadline_ns) {
                uv_stop(socket->loop);
                return;
            }
        }
        send(socket);
    }
};

void ping_pong(int own, bool is_pipe, PingPong state) {
    uv_any_handle handle;
    if (is_pipe) {
        uv_pipe_init(uv_default_loop(), &handle.pipe, 0);
        uv_pipe_open(&handle.pipe, own);
    } else {
        uv_tcp_init(uv_default_loop(), &handle.tcp);
        uv_tcp_open(&handle.tcp, own);
    }
    uv_stream_t* socket = &handle.stream;
    socket->data = &state;
    // Larger than a message, or libuv would read a second time to find the socket empty.
    static std::array<char, 65536> room;
    uv_read_start(
        socket,
        [](uv_handle_t*, std::size_t, uv_buf_t* buffer) {
            *buffer = {room.data(), room.size()};
        },
        [](uv_stream_t* stream, ssize_t size, const uv_buf_t*) {
            static_cast<PingPong*>(stream->data)->on_read(stream, size);
        });
    if (!state.serves) state.send(socket);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (state.serves) return;
    std::sort(state.round_trips.begin(), state.round_trips.end());
    std::cout << static_cast<double>(state.round_trips[state.round_trips.size() / 2]) / 1e3 << '\n';
}

std::size_t send_some(int own, std::span<const char> bytes) {
    const ssize_t size = send(own, bytes.data(), bytes.size(), MSG_DONTWAIT);
    check(size > 0 || errno == EAGAIN, "send");
    return static_cast<std::size_t>(std::max<ssize_t>(size, 0));
}

std::optional<std::size_t> receive_some(int own, std::span<char> room) {
    const ssize_t size = recv(own, room.data(), room.size(), MSG_DONTWAIT);
    check(size >= 0 || errno == EAGAIN, "recv");
    if (size == 0) return std::nullopt;
    return static_cast<std::size_t>(std::max<ssize_t>(size, 0));
}

} // namespace

int main(int argc, char** argv) {
    if (argc != 6) return 2;
    const bool serves = std::string(argv[1]) == "serve";
    const int port = std::stoi(argv[2]);
    const bool is_pipe = std::string(argv[3]) == "pipe-latency";
    const int own = is_pipe ? open_unix_socket(serves, port) : open_tcp_socket(serves, port);
    std::vector<char> block(std::stoul(argv[4]), 'x');
    const auto time_ns = static_cast<std::uint64_t>(std::stod(argv[5]) * 1e9);
    const std::uint64_t warm_ns = uv_hrtime() + time_ns / 5;
    if (is_pipe || std::string(argv[3]) == "uv-latency") {
        ping_pong(own, is_pipe, {serves, block, warm_ns + time_ns});
    } else {
        if (serves) {
            drain(std::bind_front(receive_some, own), block, warm_ns);
        } else {
            pour(std::bind_front(send_some, own), block, warm_ns + time_ns);
        }
    }
}
