// Writes a note to the end of a memory_server's page, reads the page, and has the server confirm the note.
#include <iostream>
#include <uvrdma/uvrdma.hpp>

static void verify(const char* what, std::string_view found, std::string_view expected) {
    if (found != expected) throw uvrdma::Error(std::errc::bad_message, std::string(what) + " gave wrong data");
    std::cout << "client: " << what << " verified: " << found << '\n';
}

static void use_page(const uvrdma::Endpoint& server, const uvrdma::RemoteKey& page, int& status) {
    const std::string note = "written at " + std::to_string(uv_hrtime());
    server.write(page.slice(page.size() - note.size(), note.size()), note);
    server.read(page, [server, note](const uvrdma::Error& error, uvrdma::Buffer copy) { // a read sees the write
        if (error) throw error;
        verify("read", copy.text().substr(0, 6), "uvrdma");
        verify("write", copy.text().substr(copy.size() - note.size()), note);
        server.send(note);
    });
    server.recv([server, note, &status](uvrdma::Buffer reply) {
        verify("send", reply.text(), note);
        status = 0;
        server.close();
    });
}

int main(int argc, char** argv) {
    if (argc != 2) {
        std::cerr << "usage: memory_client ADDRESS\n";
        return 1;
    }
    int status = 1;
    uvrdma::Session session(uv_default_loop());
    session.connect(argv[1], [&status](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) throw error; // the session prints an Error that a callback throws, and ends the connection
        std::cout << "client: connected over " << server.transport() << ' ' << server.device() << '\n';
        server.recv([&, server](uvrdma::Buffer key) { use_page(server, uvrdma::RemoteKey::from_bytes(key), status); });
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (status != 0) std::cerr << "client: the note was not confirmed\n";
    return status;
}
