// Sends each rsocket client's bytes back to it, until Ctrl-C.
//
// An unmodified socket program becomes such a client with rdma-core's librspreload.so in LD_PRELOAD. That library falls
// back to TCP without a word if RDMA fails.
#include "connecting.hpp"

#include <csignal>
#include <iostream>

namespace {

using rsocket::Stream;
using uvrdma::Error;

/// Reads again only once the echo is out, so a client that does not read is held back.
void echo(const std::shared_ptr<Stream>& client) {
    client->read([client](const Error& read_error, std::string bytes) {
        if (read_error) {
            client->shutdown();
            return;
        }
        client->write(std::move(bytes), [client](const Error& write_error) {
            if (!write_error) echo(client);
        });
    });
}

void serve(const Error& refusal, const std::shared_ptr<Stream>& client) {
    if (refusal) {
        std::cerr << refusal.message() << '\n';
        return;
    }
    const std::string address = client->endpoint().peer_address();
    std::cout << address << " connected over " << to_string(client->endpoint().transport()) << std::endl;
    client->on_close([address](const Error& error) {
        std::cout << address << " left: " << (error ? error.message() : "done") << std::endl;
    });
    echo(client);
}

void close_session(uv_signal_t* signal, int /*number*/) {
    static_cast<uvrdma::Session*>(signal->data)->close();
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: rsocket_echo ADDRESS");
    uvrdma::Session session(uv_default_loop());
    const uvrdma::Listener listener = rsocket::listen(session, argv[1], serve);

    uv_signal_t ctrl_c;
    uv_signal_init(uv_default_loop(), &ctrl_c);
    ctrl_c.data = &session;
    uv_signal_start_oneshot(&ctrl_c, close_session, SIGINT);
    std::cout << "listening on " << listener.address() << std::endl;
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
