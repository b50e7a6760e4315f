// Bounces a 64-byte message between two endpoints of one session, for a profiler or strace to watch.
//
//   hot_path HOST poll|sleep ROUND_TRIPS

#include <iostream>
#include <uvrdma/uvrdma.hpp>

using namespace uvrdma;

// Valgrind slows the program a thousandfold in the lab. With a clock to match, a spell of busy polling holds many
// messages, as it does at full speed.
extern "C" std::uint64_t uv_hrtime() {
    static std::uint64_t now_ns = 0;
    return now_ns += 2000;
}

int main(int argc, char** argv) try {
    if (argc != 4) return 2;
    const bool polls = std::string_view(argv[2]) == "poll";
    Session session(uv_default_loop(), {.busy_poll = std::chrono::seconds(polls ? 10 : 0), .keep_alive_timeout = {}});
    static const std::array<std::byte, 64> message{};
    std::size_t left = std::stoul(argv[3]);
    const Listener listener = session.listen(std::string(argv[1]) + ":0", [](const Endpoint& client) {
        client.recv([client](Buffer) { client.send(message); });
    });
    session.connect(listener.address(), [&](const Error& error, const Endpoint& server) {
        if (error) {
            session.close();
            return;
        }
        server.recv([&, server](Buffer) { --left > 0 ? server.send(message) : session.close(); });
        server.send(message);
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return left == 0 ? 0 : 1;
} catch (const Error& error) {
    std::cerr << error.message() << '\n';
    return 1;
}
