// How often a 1 ms timer ticks on a loop that polls a busy connection in shared memory.
//
//   timer_ticks serve|call PORT echo|write SIZE
//
//   echo    a message of that size goes to and fro
//   write   the server keeps writing that much into the caller's memory, which runs none of the caller's callbacks
//
// After 2 s, the caller prints its ticks per second.

#include <iostream>
#include <uvrdma/uvrdma.hpp>

using namespace uvrdma;
using namespace std::chrono_literals;

namespace {

constexpr std::uint64_t seconds = 2;

void echo(const Endpoint& peer) {
    peer.recv([peer](Buffer message) { peer.send(std::move(message)); });
}

void keep_writing(const Endpoint& peer, const RemoteKey& key, const std::string& memory) {
    peer.write(key, borrow(memory), [peer, key, &memory](const Error& error) {
        if (!error) keep_writing(peer, key, memory);
    });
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
    if (argc != 5) return 2;
    const std::string address = std::string("127.0.0.1:") + argv[2];
    const bool writes = std::string_view(argv[3]) == "write";
    std::string memory(std::stoul(argv[4]), 'x');
    Session session(uv_default_loop(), {.busy_poll = 1s});
    const Region region = session.expose(memory, Access::write);
    bool shares_memory = false;
    const auto start = [&](const Endpoint& peer) {
        shares_memory = peer.shares_memory();
        peer.on_close([](const Error&) { uv_stop(uv_default_loop()); });
        if (writes) {
            peer.recv([peer, &memory](Buffer key) { keep_writing(peer, RemoteKey::from_bytes(key), memory); });
        } else {
            echo(peer);
        }
    };
    if (std::string_view(argv[1]) == "serve") {
        session.listen(address, start);
    } else {
        session.connect(address, [&](const Error& error, const Endpoint& server) {
            if (error) return;
            start(server);
            if (writes) {
                server.send(region.key(server).to_bytes());
            } else {
                server.send(memory);
            }
            count_ticks();
        });
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    session.on_log([](std::string_view) {}); // the traffic is cut off on purpose
    return shares_memory ? 0 : 1;
} catch (const Error& error) {
    std::cerr << error.message() << '\n';
    return 1;
}
