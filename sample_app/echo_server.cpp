#include <csignal>
#include <iostream>
#include <uvrdma/uvrdma.hpp>

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: echo_server ADDRESS");
    uvrdma::Session session(uv_default_loop());
    const auto listener = session.listen(argv[1], [](const uvrdma::Endpoint& peer) {
        std::cout << peer.peer_address() << " connected over " << to_string(peer.transport()) << std::endl;
        peer.on_close([](const uvrdma::Error& error) { std::cerr << error.message() << (error ? "\n" : ""); });
        peer.recv([peer](uvrdma::Buffer message) {
            peer.pause(); // until the reply is out, so that a slow client cannot fill the queue
            peer.send(std::move(message), [peer](const uvrdma::Error&) { peer.resume(); });
        });
    });
    uv_signal_t ctrl_c;
    uv_signal_init(uv_default_loop(), &ctrl_c);
    ctrl_c.data = &session;
    const auto stop = [](uv_signal_t* signal, int) { static_cast<uvrdma::Session*>(signal->data)->close(); };
    uv_signal_start_oneshot(&ctrl_c, stop, SIGINT);
    std::cout << "listening on " << listener.address() << std::endl;
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
