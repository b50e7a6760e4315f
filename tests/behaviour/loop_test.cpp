#include "support/polling.hpp"
#include "support/subscriber.hpp"

#include <uvrdma/calls.hpp>

#include <algorithm>
#include <cstring>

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
                *room = uv_buf_init(&static_cast<TcpEcho*>(own->data)->byte, 1);
            },
            [](uv_stream_t* own, ssize_t size, const uv_buf_t*) {
                if (size > 0) bounce(own);
            });
    }

    static void bounce(uv_stream_t* socket) {
        auto& self = *static_cast<TcpEcho*>(socket->data);
        const uv_buf_t one = uv_buf_init(&self.byte, 1);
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
        options.busy_poll = longer_than_any_test;
    }
    const std::string message = pattern(size);
    Rig rig(options);
    const Pair pair = rig.connect();
    const auto& [server, client] = pair;
    rig.check_works(pair);
    CHECK(stays_awake(rig) == (options.busy_poll == longer_than_any_test));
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

TEST_CASE("once close has finished, no call touches the loop, and callbacks run at once") {
    Rig rig;
    auto loop = std::make_unique<uv_loop_t>();
    uv_loop_init(loop.get());
    Session session(loop.get()); // a secret would rule out the group
    const Listener listener = session.listen(
        rig.host + ":0", [](const Endpoint&) {}, rig.server_options);
    const Group group = session.join(own_group(), {.network_interface = rig.host});
    Endpoint endpoint;
    session.connect(
        listener.address(),
        [&](const Error&, const Endpoint& peer) {
            endpoint = peer;
            session.close();
        },
        rig.client_options);
    uv_run(loop.get(), UV_RUN_DEFAULT);
    REQUIRE(uv_loop_close(loop.get()) == 0);
    std::memset(loop.get(), 0xff, sizeof(uv_loop_t));

    std::array<Outcome, 6> outcomes;
    int plain_callbacks = 0;
    group.send("no callback");
    endpoint.send("no callback");
    group.send("late", outcomes[0].completion());
    group.on_close(outcomes[1].completion());
    endpoint.send("late", outcomes[2].completion());
    endpoint.on_close(outcomes[3].completion());
    start_timer(session, 1h, outcomes[4].completion());
    Calls(endpoint).call(1, "late", outcomes[5].read_completion());
    listener.on_close([&] { ++plain_callbacks; });
    session.connect(listener.address(), [&](const Error&, const Endpoint&) { ++plain_callbacks; });
    session.close([&] { ++plain_callbacks; });

    for (const Outcome& outcome : outcomes) CHECK(outcome.calls() == 1);
    CHECK(plain_callbacks == 3);
    const auto is_untouched = [](std::byte byte) { return byte == std::byte{0xff}; };
    CHECK(std::ranges::all_of(std::as_bytes(std::span(loop.get(), 1)), is_untouched));
}
