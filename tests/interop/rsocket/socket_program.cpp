// An ordinary TCP program, which knows nothing of RDMA, for running under librspreload.
//
//   socket_program server HOST PORT    echoes one client
//   socket_program client HOST PORT    sends 2 MiB, shuts down, and checks the echo

#include <arpa/inet.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <iostream>
#include <random>
#include <system_error>

namespace {

template <class Number> Number checked(Number result, const char* call) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), call);
    return result;
}

/// librspreload falls back to TCP in silence, so the test needs to hear which it got.
void report_carrier(int connection) {
    const bool is_kernel_socket = std::filesystem::is_socket("/proc/self/fd/" + std::to_string(connection));
    std::cout << "carried by " << (is_kernel_socket ? "the kernel" : "a library") << std::endl;
}

/// Gives nothing at the end of the stream.
std::string receive_some(int connection) {
    std::array<char, 50'000> bytes;
    const ssize_t size = checked(read(connection, bytes.data(), bytes.size()), "read");
    return {bytes.data(), static_cast<std::size_t>(size)};
}

void send_some(int connection, std::string_view& unsent, int flags) {
    const ssize_t size = send(connection, unsent.data(), unsent.size(), flags);
    if (size < 0 && errno == EAGAIN) return;
    unsent.remove_prefix(static_cast<std::size_t>(checked(size, "send")));
}

void run_server(const sockaddr_in& address) {
    const int listener = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    checked(listen(listener, 1), "listen");
    std::cout << "listening" << std::endl;
    const int client = checked(accept(listener, nullptr, nullptr), "accept");
    report_carrier(client);
    for (std::string bytes = receive_some(client); !bytes.empty(); bytes = receive_some(client)) {
        std::string_view unsent = bytes;
        while (!unsent.empty()) send_some(client, unsent, 0);
    }
    checked(close(client), "close");
    checked(close(listener), "close");
}

void run_client(const sockaddr_in& address) {
    std::mt19937 random(1);
    std::string request(2 * 1024 * 1024, '\0');
    for (char& byte : request) byte = static_cast<char>(random());

    const int server = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
    report_carrier(server);

    // It must read while it sends, because the server holds only so much.
    std::string_view unsent = request;
    std::string echo;
    while (!unsent.empty()) {
        pollfd watch{server, POLLIN | POLLOUT, 0};
        checked(poll(&watch, 1, -1), "poll");
        if (watch.revents & (POLLHUP | POLLERR)) throw std::runtime_error("the server left early");
        if (watch.revents & POLLIN) echo += receive_some(server);
        if (watch.revents & POLLOUT) send_some(server, unsent, MSG_DONTWAIT);
    }
    checked(shutdown(server, SHUT_WR), "shutdown");
    for (std::string bytes = receive_some(server); !bytes.empty(); bytes = receive_some(server)) echo += bytes;
    checked(close(server), "close");

    if (echo != request) throw std::runtime_error("the echo differs");
    std::cout << "bytes verified: " << echo.size() << '\n';
}

} // namespace

int main(int argc, char** argv) try {
    const std::string_view role = argc == 4 ? argv[1] : "";
    if (role != "server" && role != "client") {
        throw std::invalid_argument("usage: socket_program server|client HOST PORT");
    }
    const auto port = static_cast<std::uint16_t>(std::stoi(argv[3]));
    const sockaddr_in address{AF_INET, htons(port), {inet_addr(argv[2])}, {}};
    if (role == "server") {
        run_server(address);
    } else {
        run_client(address);
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
