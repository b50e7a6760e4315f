// Writes a note to the end of a memory_server's page, reads the page, and has the server confirm the note.
#include <iostream>
#include <uvrdma/uvrdma.hpp>

static void verify(const char* what, std::string_view found, std::string_view expected) {
    if (found != expected) throw uvrdma::Error(std::errc::bad_message, std::string(what) + " gave wrong data");
    std::cout << "client: " << what << " verified: " << found << '\n';
}

static void use_page(const uvrdma::Endpoint& server, const uvrdma::Buffer& key, uvrdma::Error& result) {
    const uvrdma::RemoteKey page = uvrdma::RemoteKey::from_bytes(key);
    const std::string note = "written at " + std::to_string(uv_hrtime());
    server.write(page.slice(page.size() - note.size(), note.size()), note);
    server.read(page, [server, note](const uvrdma::Error& error, uvrdma::Buffer copy) { // a read sees the write
        if (error) throw error;
        verify("read", copy.text().substr(0, 6), "uvrdma");
        verify("write", copy.text().substr(copy.size() - note.size()), note);
        server.send(note);
    });
    server.recv([server, note, &result](uvrdma::Buffer reply) {
        verify("send", reply.text(), note);
        result = uvrdma::Error(); // an empty Error means success
        server.close();
    });
}

int main(int argc, char** argv) {
    if (argc != 2) {
        std::cerr << "usage: memory_client ADDRESS\n";
        return 1;
    }
    uvrdma::Error result(std::errc::connection_reset, "the server closed early");
    uvrdma::Session session(uv_default_loop());
    session.connect(argv[1], [&result](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) {
            result = error;
            return;
        }
        std::cout << "client: connected over " << to_string(server.transport()) << ' ' << server.device() << '\n';
        server.on_close([&result](const uvrdma::Error& cause) { // also gets an Error that a callback throws
            if (cause) result = cause;
        });
        server.recv([server, &result](uvrdma::Buffer key) { use_page(server, key, result); });
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (result) std::cerr << result.message() << '\n';
    return result ? 1 : 0;
}
