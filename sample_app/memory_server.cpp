// Exposes a page of memory, which its clients read and write without this program's help.
#include <csignal>
#include <iostream>
#include <uvrdma/uvrdma.hpp>

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: memory_server ADDRESS");
    std::array<char, 4096> page{"uvrdma"};
    uvrdma::Session session(uv_default_loop());
    const uvrdma::Region region = session.expose(page, uvrdma::Access::read_write);
    const auto listener = session.listen(argv[1], [&](const uvrdma::Endpoint& peer) {
        std::cout << "server: " << peer.peer_address() << " connected over " << to_string(peer.transport()) << '\n';
        peer.on_close([](const uvrdma::Error& error) { std::cerr << error.message() << (error ? "\n" : ""); });
        peer.send(region.key(peer).to_bytes());
        peer.recv([&page, peer](uvrdma::Buffer claim) { // a message sees the writes before it
            const bool found = std::string_view(page.data(), page.size()).ends_with(claim.text());
            std::cout << "server: write " << (found ? "verified" : "NOT FOUND") << std::endl;
            peer.send(found ? std::move(claim) : uvrdma::Buffer());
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
