#include <iostream>
#include <uvrdma/coro.hpp>

int main(int argc, char** argv) {
    if (argc != 3) return std::cerr << "usage: coro_client ADDRESS TEXT\n", 1;
    uvrdma::Session session(uv_default_loop());
    const auto echo = [](uvrdma::Session& own, const char* address, const char* text) -> uvrdma::coro::Task<> {
        const auto server = co_await uvrdma::coro::connect(own, address);
        co_await server.send(text);
        std::cout << (co_await server.recv()).text() << '\n';
        server.close();
    }(session, argv[1], argv[2]);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return echo.error() ? (std::cerr << echo.error().message() << '\n', 1) : 0;
}
