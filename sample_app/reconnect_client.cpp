// Keeps a connection to an echo_server, whatever happens to it, and has a line echoed every half second.
#include <iostream>
#include <uvrdma/uvrdma.hpp>

using namespace std::chrono_literals;

namespace {

int lines_echoed = 0;

void send_line(const uvrdma::Endpoint& server) {
    server.send("line " + std::to_string(lines_echoed + 1));
}

void on_connected(const uvrdma::Endpoint& server) {
    std::cout << "connected over " << server.transport() << std::endl;
    server.on_close([](const uvrdma::Error& error) {
        std::cout << (error ? error.message() : "the server closed") << "; trying again" << std::endl;
    });
    server.recv([server](uvrdma::Buffer reply) {
        std::cout << reply.text() << std::endl;
        ++lines_echoed; // only now, so that a line that was lost in a failure is sent again
        uvrdma::start_timer(server, 500ms, [server](const uvrdma::Error& cancelled) {
            if (!cancelled && server.is_open()) send_line(server);
        });
    });
    send_line(server);
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::cerr << "usage: reconnect_client ADDRESS\n";
        return 1;
    }
    uvrdma::Session session(uv_default_loop(), {.keep_alive_timeout = 5s});
    session.on_log([](std::string_view line) { std::cout << line << std::endl; });
    session.keep_connected(argv[1], on_connected);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
} catch (const uvrdma::Error& error) {
    std::cerr << error.message() << '\n';
    return 1;
}
