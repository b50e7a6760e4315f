// Publishes a text to a multicast group or, given none, prints what others publish.
#include <iostream>
#include <uvrdma/uvrdma.hpp>

int main(int argc, char** argv) try {
    if (argc != 3 && argc != 4) throw std::invalid_argument("usage: multicast GROUP:PORT INTERFACE [TEXT]");
    const bool publishes = argc == 4;
    uvrdma::Error result;
    uvrdma::Session session(uv_default_loop());
    const uvrdma::Group group = session.join(argv[1], {.network_interface = argv[2], .send_only = publishes});
    group.on_join([group](const uvrdma::Error& error) {
        if (!error) std::cout << "joined over " << to_string(group.transport()) << std::endl;
    });
    group.on_close([&](const uvrdma::Error& error) { result = error; });
    if (publishes) {
        group.send(argv[3]);
        group.leave(); // once the message is out
    } else {
        group.recv([](uvrdma::Buffer message, const std::string& sender) {
            std::cout << sender << " says " << message.text() << std::endl;
        });
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return result ? throw uvrdma::Error(result) : 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
