// Publishes a text to a multicast group or, given none, prints what others publish.
#include <iostream>
#include <uvrdma/uvrdma.hpp>

static void print_message(uvrdma::Buffer message, const std::string& sender) {
    std::cout << sender << " says " << message.text() << std::endl;
}

int main(int argc, char** argv) try {
    if (argc != 3 && argc != 4) throw std::invalid_argument("usage: multicast GROUP:PORT INTERFACE [TEXT]");
    const bool is_publisher = argc == 4;
    int exit_code = 0;

    uvrdma::Session session(uv_default_loop());
    const uvrdma::GroupOptions options{.network_interface = argv[2], .send_only = is_publisher};
    const uvrdma::Group group = session.join(argv[1], options);
    group.on_join([group](const uvrdma::Error& error) {
        if (error) return; // on_close gets the cause too
        std::cout << "joined over " << to_string(group.transport()) << std::endl;
    });
    group.on_close([&exit_code](const uvrdma::Error& error) {
        if (error) {
            std::cerr << error.message() << '\n';
            exit_code = 1;
        }
    });

    if (is_publisher) {
        group.send(argv[3]);
        group.leave(); // this waits until the message is out
    } else {
        group.recv(print_message);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return exit_code;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
