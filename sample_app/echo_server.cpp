// Sends each message back to its client, until Ctrl-C.
#include <csignal>
#include <iostream>
#include <uvrdma/uvrdma.hpp>

static void serve(const uvrdma::Endpoint& peer) {
    std::cout << peer.peer_address() << " connected over " << to_string(peer.transport()) << std::endl;
    peer.on_close([](const uvrdma::Error& error) {
        if (error) std::cerr << error.message() << '\n';
    });
    peer.recv([peer](uvrdma::Buffer message) {
        peer.pause(); // until the reply is out, so that a slow client cannot fill the queue
        peer.send(std::move(message), [peer](const uvrdma::Error&) { peer.resume(); });
    });
}

static void close_session(uv_signal_t* signal, int /*number*/) {
    static_cast<uvrdma::Session*>(signal->data)->close();
}

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: echo_server ADDRESS");
    uvrdma::Session session(uv_default_loop());
    const uvrdma::Listener listener = session.listen(argv[1], serve);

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
