#pragma once

// What the peers on a bare socket share, so that they are measured in the same way.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <netinet/tcp.h>
#include <optional>
#include <span>
#include <uv.h>

namespace bench {

inline void check(bool holds, const char* call) {
    if (holds) return;
    std::perror(call);
    std::exit(1);
}

inline int join_peer(bool serves, const sockaddr* name, socklen_t size) {
    const int own = socket(name->sa_family, SOCK_STREAM, 0);
    if (!serves) {
        check(connect(own, name, size) == 0, "connect");
        return own;
    }
    const int yes = 1;
    setsockopt(own, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    check(bind(own, name, size) == 0 && listen(own, 1) == 0, "listen");
    return accept(own, nullptr, nullptr);
}

inline int open_tcp_socket(bool serves, int port) {
    sockaddr_in address{};
    uv_ip4_addr("127.0.0.1", port, &address);
    const int own = join_peer(serves, reinterpret_cast<const sockaddr*>(&address), sizeof address);
    const int yes = 1;
    setsockopt(own, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    return own;
}

/// Sends `block` again and again. `send_some` does not wait, and returns how many of its bytes were taken.
void pour(auto send_some, std::span<const char> block, std::uint64_t deadline_ns) {
    while (uv_hrtime() < deadline_ns) {
        for (std::size_t sent = 0; sent < block.size();) sent += send_some(block.subspan(sent));
    }
}

/// Prints how many megabytes arrive in a second after `warm_ns`. `receive_some` does not wait, and returns how many
/// bytes it got, or nothing at the end.
void drain(auto receive_some, std::span<char> block, std::uint64_t warm_ns) {
    std::size_t total = 0;
    std::size_t offset = 0;
    while (const std::optional<std::size_t> size = receive_some(block.subspan(offset))) {
        if (*size == 0) continue;
        offset = (offset + *size) % block.size();
        if (uv_hrtime() > warm_ns) total += *size;
    }
    std::cout << static_cast<double>(total) * 1e3 / static_cast<double>(uv_hrtime() - warm_ns) << '\n';
}

} // namespace bench
