// A client of cache_server. All of its calls are in flight at once, and each has a deadline of its own.
#include <iostream>
#include <uvrdma/coro_calls.hpp>

namespace coro = uvrdma::coro;
using namespace std::chrono_literals;

static coro::Task<> ask(const coro::Calls& cache, std::string_view request) {
    const std::uint32_t method = request.find('=') == std::string_view::npos ? 2 : 1;
    try {
        const uvrdma::Buffer reply = co_await cache.call(method, request, {.timeout = 2s});
        std::cout << request << ": " << reply.text() << std::endl;
    } catch (const uvrdma::Error& error) {
        std::cout << request << ": " << error.message() << std::endl;
    }
}

static coro::Task<> ask_all(uvrdma::Session& session, int argc, char** argv) {
    if (argc < 3) throw uvrdma::Error(std::errc::invalid_argument, "usage: cache_client ADDRESS KEY[=VALUE]...");
    const coro::Calls cache(co_await coro::connect(session, argv[1]));
    std::vector<coro::Task<>> tasks;
    for (const char* request : std::span(argv + 2, argv + argc)) tasks.push_back(ask(cache, request));
    co_await coro::when_all(std::move(tasks));
    cache.close();
}

int main(int argc, char** argv) {
    uvrdma::Session session(uv_default_loop());
    const coro::Task<> task = ask_all(session, argc, argv);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (task.error()) std::cerr << task.error().message() << '\n';
    return task.error() ? 1 : 0;
}
