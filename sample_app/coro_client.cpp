#include <iostream>
#include <uvrdma/coro.hpp>
int main(int argc, char** argv) {
    uvrdma::Session session(uv_default_loop());
    const auto echo = [](uvrdma::Session& own_session, int count, char** arguments) -> uvrdma::coro::Task<> {
        if (count != 3) throw uvrdma::Error(std::errc::invalid_argument, "usage: coro_client ADDRESS TEXT");
        const auto server = co_await uvrdma::coro::connect(own_session, arguments[1]);
        co_await server.send(arguments[2]);
        std::cout << (co_await server.recv()).text() << '\n';
        server.close();
    }(session, argc, argv);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (echo.error()) std::cerr << echo.error().message() << '\n';
    return echo.error() ? 1 : 0;
}
