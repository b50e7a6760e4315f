// Sends one message to an echo_server, and prints the reply.
#include <iostream>
#include <uvrdma/uvrdma.hpp>

static void request_echo(const uvrdma::Endpoint& server, std::string_view text, uvrdma::Error& result) {
    server.on_close([&result](const uvrdma::Error& error) { // also gets an Error that a callback throws
        if (error) result = error;
    });
    server.send(text);
    server.recv([server, text, &result](uvrdma::Buffer reply) {
        std::cout << "echo over " << to_string(server.transport()) << ": " << reply.text() << '\n';
        if (reply.text() != text) throw uvrdma::Error(std::errc::bad_message, "the reply differs");
        result = uvrdma::Error(); // an empty Error means success
        server.close();
    });
}

int main(int argc, char** argv) {
    if (argc != 3) {
        std::cerr << "usage: echo_client ADDRESS TEXT\n";
        return 1;
    }
    uvrdma::Error result(std::errc::connection_reset, "the server closed without a reply");
    uvrdma::Session session(uv_default_loop());
    session.connect(argv[1], [&](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) {
            result = error;
            return;
        }
        request_echo(server, argv[2], result);
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (result) std::cerr << result.message() << '\n';
    return result ? 1 : 0;
}
