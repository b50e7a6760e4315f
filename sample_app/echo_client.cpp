#include <iostream>
#include <uvrdma/uvrdma.hpp>

int main(int argc, char** argv) try {
    if (argc != 3) throw std::invalid_argument("usage: echo_client ADDRESS TEXT");
    uvrdma::Error result(std::errc::connection_reset, "the server closed without a reply");
    uvrdma::Session session(uv_default_loop());
    session.connect(argv[1], [&](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) return void(result = error);
        server.on_close([&](const uvrdma::Error& cause) { result = cause ? cause : result; });
        server.send(argv[2]);
        server.recv([&, server](uvrdma::Buffer reply) {
            std::cout << "echo over " << to_string(server.transport()) << ": " << reply.text() << '\n';
            if (reply.text() != argv[2]) throw uvrdma::Error(std::errc::bad_message, "the reply differs");
            result = {};
            server.close();
        });
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return result ? throw uvrdma::Error(result) : 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
