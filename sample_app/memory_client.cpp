// Reads and writes the memory of a memory_server, and checks the data.
#include <iostream>
#include <uvrdma/uvrdma.hpp>

static void verify(const char* what, std::string_view found, std::string_view expected) {
    if (found != expected) throw uvrdma::Error(std::errc::bad_message, std::string(what) + " gave wrong data");
    std::cout << "client: " << what << " verified: " << found << '\n';
}

static void use(const uvrdma::Endpoint& server, const uvrdma::RemoteKey& page, uvrdma::Error& result) {
    static const std::string note = "written at " + std::to_string(uv_hrtime());
    const uvrdma::RemoteKey end = page.slice(page.size() - note.size(), note.size());
    server.write(end, note);
    server.read(page, [server](const uvrdma::Error& error, uvrdma::Buffer copy) { // a read sees the write
        if (error) throw error;
        verify("read", copy.text().substr(0, 6), "uvrdma");
        verify("write", copy.text().substr(copy.size() - note.size()), note);
        server.send(note);
    });
    server.recv([server, &result](uvrdma::Buffer reply) {
        verify("send", reply.text(), note);
        result = {};
        server.close();
    });
}

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: memory_client ADDRESS");
    uvrdma::Error result(std::errc::connection_reset, "the server closed early");
    uvrdma::Session session(uv_default_loop());
    session.connect(argv[1], [&](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) return void(result = error);
        std::cout << "client: connected over " << to_string(server.transport()) << ' ' << server.device() << '\n';
        server.on_close([&](const uvrdma::Error& cause) { result = cause ? cause : result; });
        server.recv([&, server](uvrdma::Buffer key) { use(server, uvrdma::RemoteKey::from_bytes(key), result); });
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return result ? throw uvrdma::Error(result) : 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
