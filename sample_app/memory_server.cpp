// Exposes a page of memory, which its clients read and write without this program's help.
#include <iostream>
#include <uvrdma/uvrdma.hpp>

static std::array<char, 4096> page{"uvrdma"};

static void serve(const uvrdma::Endpoint& peer, const uvrdma::Region& region) {
    std::cout << "server: " << peer.peer_address() << " connected over " << peer.transport() << '\n';
    peer.send(region.key(peer));
    peer.recv([peer](uvrdma::Buffer note) { // the client wrote this note to the page before it sent it
        const bool is_in_page = std::string_view(page.data(), page.size()).ends_with(note.text());
        std::cout << "server: write " << (is_in_page ? "verified" : "NOT FOUND") << std::endl;
        peer.send(is_in_page ? note.text() : "");
    });
}

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: memory_server ADDRESS");
    uvrdma::Session session(uv_default_loop());
    const uvrdma::Region region = session.expose(page, uvrdma::Access::read_write);
    const auto listener = session.listen(argv[1], [&region](const uvrdma::Endpoint& peer) { serve(peer, region); });
    std::cout << "listening on " << listener.address() << std::endl;
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
