#include <iostream>
#include <uvrdma/uvrdma.hpp>

int main(int argc, char** argv) try {
    const std::string host = argc > 1 ? argv[1] : "127.0.0.1";
    uvrdma::Session session(uv_default_loop());

    // The server exposes some memory, and sends each client the key to it.
    std::string memory = "hello, .....";
    const uvrdma::Region region = session.expose(memory, uvrdma::Access::read_write);
    const auto listener = session.listen(host + ":0", [&](const uvrdma::Endpoint& client) {
        client.send(region.key(client)); // from here on, the server's code takes no part
    });
    listener.unref(); // so the loop ends when the client has finished

    // The client, which could be on another host, writes to that memory and reads it.
    int status = 1;
    session.connect(listener.address(), [&](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) throw error; // the session prints it, and ends the connection
        server.recv([&, server](uvrdma::Buffer message) {
            const auto key = uvrdma::RemoteKey::from_bytes(message);
            server.write(key.slice(7, 5), "world");
            server.read(key, [&, server](const uvrdma::Error& failure, uvrdma::Buffer copy) {
                if (failure) throw failure;
                std::cout << copy.text() << " (over " << server.transport() << ")\n";
                status = 0;
                server.close();
            });
        });
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return status;
} catch (const uvrdma::Error& error) {
    std::cerr << error << '\n';
    return 1;
}
