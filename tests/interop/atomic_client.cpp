// Runs both atomics on a memory_server's page, for tshark to decode.

#include <uvrdma/coro.hpp>

using namespace uvrdma;

namespace {

coro::Task<> run(Session& session, const char* address) {
    const coro::Endpoint server = co_await coro::connect(session, address);
    const RemoteKey page = RemoteKey::from_bytes(co_await server.recv());
    const RemoteKey number = page.slice(64 - page.address() % 8, 8);
    co_await server.fetch_add(number, 1234567);
    co_await server.compare_swap(number, 1234567, 7654321);
    server.close();
}

} // namespace

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    Session session(uv_default_loop());
    run(session, argv[1]).detach();
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
