// What a server pays for many connections. Ten times as many should cost about ten times as much.
//
//   crowd ADDRESS COUNT
//
// A forked client makes COUNT connections, has each echo one message, and closes them. UVRDMA_TRANSPORT and
// UVRDMA_SHARED_MEMORY choose the path.

#include <uvrdma/uvrdma.hpp>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <fstream>
#include <iostream>

using namespace uvrdma;

namespace {

constexpr std::size_t connects_at_once = 16;

double resident_kib() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return static_cast<double>(pages) * getpagesize() / 1024;
}

double processor_seconds() {
    return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

template <class Condition> void run_until(const Condition& is_done) {
    while (!is_done()) uv_run(uv_default_loop(), UV_RUN_ONCE);
}

void call(const std::string& address, std::size_t count) {
    Session session(uv_default_loop());
    std::size_t echoes = 0;
    const auto on_connect = [&](const Error& error, const Endpoint& server) {
        if (error) {
            std::cerr << error << '\n';
            kill(getppid(), SIGTERM);
            _exit(1);
        }
        server.recv([&](Buffer) { ++echoes; });
        server.send(std::string(100, 'x'));
    };
    for (std::size_t started = 0; started < count; ++started) {
        run_until([&] { return started - echoes < connects_at_once; });
        session.connect(address, on_connect);
    }
    run_until([&] { return echoes == count; });
    session.close();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

/// It closes `ready` once it listens.
void serve(const std::string& address, std::size_t count, int ready) {
    Session session(uv_default_loop());
    std::size_t messages = 0;
    session.listen(address, [&](const Endpoint& client) {
        client.recv([&messages, client](Buffer message) {
            ++messages;
            client.send(std::move(message));
        });
    });
    const double resident_at_first = resident_kib();
    const double began = processor_seconds();
    close(ready);
    run_until([&] { return messages == count; });
    const double resident = resident_kib() - resident_at_first;
    run_until([&] { return session.counters().connections_open == 0; });
    std::cout << count << " connections took " << processor_seconds() - began << " s of the server's processor, and "
              << resident << " KiB of its memory\n";
}

} // namespace

int main(int argc, char** argv) {
    std::array<int, 2> ready{};
    if (argc != 3 || pipe(ready.data()) != 0) return 2;
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);

    const std::size_t count = std::stoul(argv[2]);
    if (fork() == 0) {
        close(ready[1]);
        char nothing = 0;
        if (read(ready[0], &nothing, 1) == 0) call(argv[1], count);
        return 0;
    }
    serve(argv[1], count, ready[1]);
    wait(nullptr);
}
