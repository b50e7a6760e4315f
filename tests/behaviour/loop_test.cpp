#include "support/process.hpp"
#include "support/rig.hpp"

#include <fcntl.h>

#include <csignal>

using namespace test;

namespace {

template <class Handle> uv_handle_t* base(Handle& handle) {
    return reinterpret_cast<uv_handle_t*>(&handle);
}

template <class Handle> uv_stream_t* stream(Handle& handle) {
    return reinterpret_cast<uv_stream_t*>(&handle);
}

/// Two plain libuv sockets that bounce one byte between them.
struct TcpEcho {
    explicit TcpEcho(uv_loop_t* loop) {
        for (uv_tcp_t* socket : {&listener, &server, &client}) {
            uv_tcp_init(loop, socket);
            socket->data = this;
        }
        sockaddr_in address{};
        uv_ip4_addr("127.0.0.1", 0, &address);
        auto* name = reinterpret_cast<sockaddr*>(&address);
        int size = sizeof address;
        uv_tcp_bind(&listener, name, 0);
        uv_tcp_getsockname(&listener, name, &size);
        uv_listen(stream(listener), 1, [](uv_stream_t* socket, int) {
            auto& self = *static_cast<TcpEcho*>(socket->data);
            uv_accept(socket, stream(self.server));
            start(stream(self.server));
        });
        uv_tcp_connect(&connecting, &client, name, [](uv_connect_t* request, int) {
            start(request->handle);
            bounce(request->handle);
        });
    }

    static void start(uv_stream_t* socket) {
        uv_read_start(
            socket,
            [](uv_handle_t* own, std::size_t, uv_buf_t* room) {
                *room = {&static_cast<TcpEcho*>(own->data)->byte, 1};
            },
            [](uv_stream_t* own, ssize_t size, const uv_buf_t*) {
                if (size > 0) bounce(own);
            });
    }

    static void bounce(uv_stream_t* socket) {
        auto& self = *static_cast<TcpEcho*>(socket->data);
        const uv_buf_t one{&self.byte, 1};
        self.bounces += uv_try_write(socket, &one, 1);
    }

    void close() {
        for (uv_tcp_t* socket : {&listener, &server, &client}) uv_close(base(*socket), nullptr);
    }

    uv_tcp_t listener{};
    uv_tcp_t server{};
    uv_tcp_t client{};
    uv_connect_t connecting{};
    char byte = 0;
    int bounces = 0;
};

/// Keeps `depth` messages on their way until the endpoint closes.
void saturate(const Endpoint& endpoint, const std::string& message, int depth) {
    for (int index = 0; index < depth; ++index) {
        endpoint.send(borrow(message), [endpoint, &message](const Error& error) {
            if (!error && endpoint.is_open()) saturate(endpoint, message, 1);
        });
    }
}

} // namespace

TEST_CASE("a timer, a TCP echo and a saturated endpoint all progress on one loop") {
    SessionOptions options;
    std::size_t size = 64;
    SUBCASE("small messages") {}
    SUBCASE("large messages") {
        size = 256 * KiB;
    }
    SUBCASE("busy polling") {
        options.busy_poll = 1s;
    }
    const std::string message = pattern(size);
    Rig rig(options);
    const auto [server, client] = rig.connect();
    std::size_t received = 0;
    server.recv([&](Buffer) { ++received; });
    saturate(client, message, 16);
    rig.run_until([&] { return received > 0; });

    TcpEcho echo(&rig.loop);
    int ticks = 0;
    uv_timer_t timer{};
    timer.data = &ticks;
    uv_timer_init(&rig.loop, &timer);
    uv_timer_start(
        &timer, [](uv_timer_t* own) { ++*static_cast<int*>(own->data); }, 1, 1);
    rig.run_until([&, before = received] { return ticks >= 20 && echo.bounces >= 40 && received >= before + 50; });
    CHECK(client.queued_bytes() > 0);

    echo.close();
    uv_close(base(timer), nullptr);
    rig.client_session->close();
    rig.server_session->close();
    CHECK(uv_run(&rig.loop, UV_RUN_DEFAULT) == 0);
    CHECK_SUCCESS(client.closed.error());
    CHECK(uv_loop_close(&rig.loop) == 0);
    uv_loop_init(&rig.loop); // for the rig to close
}

TEST_CASE_FIXTURE(Rig, "uv_run returns when the listeners and endpoints are closed, and not before") {
    const Listener listener = listen();
    const auto [server, client] = connect(listener);
    listener.close();
    run_for(10ms);
    CHECK(uv_run(&loop, UV_RUN_NOWAIT) != 0);
    client.close();
    CHECK(uv_run(&loop, UV_RUN_DEFAULT) == 0);
    CHECK(server.closed.calls() == 1);
    CHECK(client.closed.calls() == 1);
}

TEST_CASE_FIXTURE(Rig, "an idle session sleeps, and leaves loop->data alone") {
    int mine = 0;
    loop.data = &mine;
    check_works(connect());
    run_for(150ms);
    int turns = 0;
    uv_check_t counter{};
    counter.data = &turns;
    uv_check_init(&loop, &counter);
    uv_check_start(&counter, [](uv_check_t* own) { ++*static_cast<int*>(own->data); });
    run_for(200ms);
    CHECK(turns < 10);
    CHECK(loop.data == &mine);
    uv_close(base(counter), nullptr);
    uv_run(&loop, UV_RUN_NOWAIT);
}

TEST_CASE_FIXTURE(Rig, "a session starts no thread of its own, and leaks no descriptor to a child") {
    uv_work_t work{};
    uv_queue_work(
        &loop, &work, [](uv_work_t*) {}, nullptr); // libuv's pool is not ours
    uv_run(&loop, UV_RUN_DEFAULT);
    const std::size_t threads = status_of("Threads");
    const std::set<int> before = open_descriptors();
    check_works(connect());
    CHECK(status_of("Threads") == threads);
    const std::set<int> after = open_descriptors();
    CHECK(after.size() > before.size());
    for (const int descriptor : after) {
        if (!before.contains(descriptor)) CHECK((fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0);
    }
}

TEST_CASE_FIXTURE(Rig, "with SIGPIPE at its default, writing to a vanished peer is an error and no signal") {
    const auto previous = std::signal(SIGPIPE, SIG_DFL);
    const auto [server, client] = connect();
    server_session.reset();
    // Each of these posts at once, before the loop can learn of the reset.
    std::vector<Outcome> writes(20);
    for (const Outcome& write : writes) {
        client.write(RemoteKey(0, 1, MiB), pattern(MiB), write.completion());
        uv_sleep(1);
    }
    CHECK(await(client.closed));
    CHECK(await(writes.back()));
    static_cast<void>(std::signal(SIGPIPE, previous));
}

TEST_CASE_FIXTURE(Rig, "uv_spawn in mid-transfer harms neither parent nor child") {
    const Pair pair = connect();
    std::string memory(MiB, '.');
    const Region region = server_session->expose(memory, Access::read_write);
    std::size_t intact = 0;
    pair.server.recv([&](Buffer message) { intact += is_pattern(message, intact) ? 1 : 0; });

    for (std::size_t round = 0; round < 3; ++round) {
        pair.client.write(region.key(pair.server), pattern(MiB, round));
        for (std::size_t index = 0; index < 10; ++index) {
            pair.client.send(pattern(index % 2 == 0 ? 300 * KiB : 100, 10 * round + index));
        }
        run_until([&] { return intact > 10 * round; });

        std::array<std::string, 3> words{"/bin/sh", "-c", "ls -l /proc/$$/fd/ | grep -q infiniband && exit 1; exit 42"};
        std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
        std::int64_t status = -1;
        uv_process_t child{};
        child.data = &status;
        uv_process_options_t options{};
        options.file = arguments[0];
        options.args = arguments.data();
        options.exit_cb = [](uv_process_t* own, std::int64_t code, int) {
            *static_cast<std::int64_t*>(own->data) = code;
        };
        REQUIRE(uv_spawn(&loop, &child, &options) == 0);
        run_until([&] { return status >= 0 && intact == 10 * (round + 1); });
        CHECK(status == 42);
        CHECK(is_pattern(bytes_of(memory), round));
        fill_pattern(std::as_writable_bytes(std::span(memory)), 99); // a copy-on-write here would cut the device off
        uv_close(base(child), nullptr);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
}
