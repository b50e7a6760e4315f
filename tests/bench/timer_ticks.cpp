// How often a 1 ms timer ticks on a loop that polls a busy connection in shared memory.
//
//   timer_ticks serve|call PORT SIZE
//
// The caller bounces a message of that size for 2 s, and prints the ticks per second.

#include <iostream>
#include <uvrdma/uvrdma.hpp>

using namespace uvrdma;
using namespace std::chrono_literals;

namespace {

constexpr std::uint64_t seconds = 2;

void echo(const Endpoint& peer) {
    peer.recv([peer](Buffer message) { peer.send(std::move(message)); });
}

void count_ticks() {
    static std::uint64_t ticks = 0;
    static uv_timer_t ticker;
    static uv_timer_t end;
    const uv_timer_cb tick = [](uv_timer_t*) { ++ticks; };
    const uv_timer_cb report = [](uv_timer_t* timer) {
        std::cout << ticks / seconds << '\n';
        uv_stop(timer->loop);
    };
    uv_timer_init(uv_default_loop(), &ticker);
    uv_timer_start(&ticker, tick, 1, 1);
    uv_timer_init(uv_default_loop(), &end);
    uv_timer_start(&end, report, seconds * 1000, 0);
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 4) return 2;
    const std::string address = std::string("127.0.0.1:") + argv[2];
    Session session(uv_default_loop(), {.busy_poll = 1s});
    bool shares_memory = false;
    const auto start = [&](const Endpoint& peer) {
        shares_memory = peer.shares_memory();
        peer.on_close([](const Error&) { uv_stop(uv_default_loop()); });
        echo(peer);
    };
    if (std::string_view(argv[1]) == "serve") {
        session.listen(address, start);
    } else {
        session.connect(address, [&](const Error& error, const Endpoint& server) {
            if (error) return;
            start(server);
            server.send(std::string(std::stoul(argv[3]), 'x'));
            count_ticks();
        });
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return shares_memory ? 0 : 1;
} catch (const Error& error) {
    std::cerr << error.message() << '\n';
    return 1;
}
