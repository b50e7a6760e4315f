// Makes every C++ call that passes an options struct or Counters, and checks that each field takes effect.
// Each struct has a heap block of its own, so AddressSanitizer sees a library that goes past its end.
// This file may use only the API of the first release.

#include "../require.h"
#include "socket_options.h"

#include <uvrdma/coro.hpp>

#include <poll.h>
#include <unistd.h>

#include <array>
#include <thread>

using namespace uvrdma;
using namespace std::chrono_literals;

namespace {

constexpr const char* any_port = "127.0.0.1:0";
constexpr const char* group_address = "239.1.2.3:7471";

template <class Struct> std::unique_ptr<Struct> on_heap(Struct value) {
    return std::make_unique<Struct>(std::move(value));
}

template <class Condition> void run_until(const Condition& is_met) {
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    while (!is_met()) {
        REQUIRE(std::chrono::steady_clock::now() < deadline);
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
        std::this_thread::sleep_for(100us);
    }
}

template <class Call> Error error_thrown_by(const Call& call) {
    try {
        call();
    } catch (const Error& error) {
        return error;
    }
    return {};
}

/// Starts an operation by giving `start` its callback, and waits for the outcome.
template <class Start> Error outcome_of(const Start& start) {
    std::optional<Error> outcome;
    start([&](const Error& error, const auto&...) { outcome = error; });
    run_until([&] { return outcome.has_value(); });
    return *outcome;
}

Error outcome_of_connect(Session& session, const std::string& address, const Options& options) {
    return outcome_of([&](auto done) { session.connect(address, done, *on_heap(options)); });
}

struct Pair {
    Endpoint server;
    Endpoint client;
};

Pair connect_pair(Session& session, const Options& server_options, const Options& client_options) {
    Pair pair;
    const auto keep_server = [&](const Endpoint& server) { pair.server = server; };
    const auto keep_client = [&](const Error& error, const Endpoint& client) {
        REQUIRE(!error);
        pair.client = client;
    };
    const Listener listener = session.listen(any_port, keep_server, *on_heap(server_options));
    session.connect(listener.address(), keep_client, *on_heap(client_options));
    run_until([&] { return pair.server.is_open() && pair.client.is_open(); });
    listener.close();
    return pair;
}

/// The first bytes that a client with `options` sends to a bare TCP socket.
std::array<unsigned char, 24> mpa_request_with(Session& session, const Options& options) {
    const int listening = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    sockaddr_in address{};
    socklen_t size = sizeof address;
    REQUIRE(uv_ip4_addr("127.0.0.1", 0, &address) == 0);
    REQUIRE(bind(listening, reinterpret_cast<sockaddr*>(&address), size) == 0);
    REQUIRE(getsockname(listening, reinterpret_cast<sockaddr*>(&address), &size) == 0);
    REQUIRE(listen(listening, 1) == 0);

    const std::string target = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    const auto ignore = [](const Error&, const Endpoint&) {};
    const Attempt attempt = session.connect(target, ignore, *on_heap(options));
    pollfd client{.fd = -1, .events = POLLIN, .revents = 0};
    run_until([&] {
        if (client.fd < 0) client.fd = accept(listening, nullptr, nullptr);
        return poll(&client, 1, 0) == 1;
    });
    std::array<unsigned char, 24> request{};
    REQUIRE(read(client.fd, request.data(), request.size()) == std::ssize(request));
    attempt.cancel();
    close(client.fd);
    close(listening);
    return request;
}

void check_session_options() {
    const auto error_with = [](const SessionOptions& options) {
        return error_thrown_by([&] { const Session session(uv_default_loop(), *on_heap(options)); });
    };
    REQUIRE(!error_with({.busy_poll = 1us, .keep_alive_timeout = 4s}));
    REQUIRE(error_with({.busy_poll = -1us}) == std::errc::invalid_argument);
    REQUIRE(error_with({.keep_alive_timeout = 1s}) == std::errc::invalid_argument);

    Session poor(uv_default_loop(), *on_heap(SessionOptions{.receive_budget = 1}));
    Session ordinary(uv_default_loop());
    const Listener listener = ordinary.listen(any_port, [](const Endpoint&) {});
    REQUIRE(!outcome_of_connect(ordinary, listener.address(), {}));
    REQUIRE(outcome_of_connect(poor, listener.address(), {}) == std::errc::no_buffer_space);
}

void check_that_bad_options_are_refused(Session& session) {
    const std::array<Options, 8> bad_options{{
        {.timeout = 0ms},
        {.close_timeout = 0ms},
        {.max_queued_bytes = 0},
        {.ack_timeout = 0us},
        {.max_handshakes = 0},
        {.receive_size = 0},
        {.receive_count = 0},
        {.speak_first_after = -1ms},
    }};
    const auto ignore = [](const Endpoint&) {};
    const Listener listener = session.listen(any_port, ignore, *on_heap(Options{}));
    for (const Options& options : bad_options) {
        const auto listen = [&] { session.listen(any_port, ignore, *on_heap(options)); };
        REQUIRE(error_thrown_by(listen) == std::errc::invalid_argument);
        REQUIRE(outcome_of_connect(session, listener.address(), options) == std::errc::invalid_argument);
    }
    // No RDMA device serves loopback, and a framed listener takes no plain client.
    REQUIRE(!outcome_of_connect(session, listener.address(), {}));
    REQUIRE(outcome_of_connect(session, listener.address(), {.transport = Transport::verbs}));
    REQUIRE(outcome_of_connect(session, listener.address(), {.protocol = Protocol::plain}));
}

void check_options_of_a_connection(Session& session) {
    const Options server_options{
        .transport = Transport::software,
        .private_data = "longer than a short string",
        .max_message_size = 100,
        .traffic_class = 0x28,
    };
    const Options client_options{
        .transport = Transport::software,
        .private_data = "client",
        .source_address = "127.0.0.2",
        .traffic_class = 0x48,
    };
    const Pair pair = connect_pair(session, server_options, client_options);
    REQUIRE(pair.client.private_data() == server_options.private_data);
    REQUIRE(pair.server.private_data() == client_options.private_data);
    REQUIRE(pair.server.peer_address().starts_with("127.0.0.2:"));
    REQUIRE(count_sockets_with(IP_TOS, 0x28) > 0);
    REQUIRE(count_sockets_with(IP_TOS, 0x48) > 0);
    REQUIRE(!outcome_of([&](auto done) { pair.client.send(std::string(100, 'x'), done); }));
    REQUIRE(outcome_of([&](auto done) { pair.client.send(std::string(101, 'x'), done); }) == std::errc::message_size);
}

void check_options_of_the_handshake(Session& session) {
    // RFC 5044 section 7.1, and RFC 6581 section 9.
    const auto asks_for_crc = [](const auto& request) { return (request[16] & 0x40) != 0; };
    const auto asks_for_peer_to_peer = [](const auto& request) { return (request[20] & 0x80) != 0; };

    const auto with_crc = mpa_request_with(session, {.transport = Transport::software, .crc = true});
    REQUIRE(asks_for_crc(with_crc) && !asks_for_peer_to_peer(with_crc));
    const auto with_peer_to_peer = mpa_request_with(session, {.transport = Transport::software, .peer_to_peer = true});
    REQUIRE(asks_for_peer_to_peer(with_peer_to_peer) && !asks_for_crc(with_peer_to_peer));
}

void check_group_options(Session& session) {
    const auto error_with = [&](const GroupOptions& options) {
        return error_thrown_by([&] { session.join(group_address, *on_heap(options)); });
    };
    REQUIRE(error_with({.transport = Transport::verbs, .network_interface = "lo"}));
    REQUIRE(error_with({.network_interface = "nowhere0"}));
    REQUIRE(error_with({.network_interface = "lo", .receive_count = 0}) == std::errc::invalid_argument);
    REQUIRE(error_with({.network_interface = "lo", .max_queued_bytes = 0}) == std::errc::invalid_argument);

    const GroupOptions options{.network_interface = "lo", .send_only = true, .hop_limit = 7};
    const Group group = session.join(group_address, *on_heap(options));
    REQUIRE(!outcome_of([&](auto done) { group.send("hello", done); }));
    REQUIRE(error_thrown_by([&] { group.recv([](Buffer, const std::string&) {}); }) == std::errc::not_supported);
    REQUIRE(count_sockets_with(IP_MULTICAST_TTL, 7) > 0);
}

void check_counters(Session& session) {
    const Options options{.transport = Transport::software};
    const Pair pair = connect_pair(session, options, options);
    const Endpoint& client = pair.client;
    std::array<std::byte, 64> memory{};
    const Region region = session.expose(memory, Access::read_write);
    const RemoteKey key = region.key(pair.server);

    // Each counter gets a value of its own, so that two which have changed places show.
    std::size_t received = 0;
    client.recv([&](Buffer) { ++received; });
    for (int count = 0; count < 2; ++count) client.send("12345");
    for (int count = 0; count < 3; ++count) pair.server.send("1234567");
    REQUIRE(!outcome_of([&](auto done) { client.write(key, std::string(40, 'x'), done); }));
    REQUIRE(!outcome_of([&](auto done) { client.read(key.slice(0, 50), done); }));
    run_until([&] { return received == 3; });

    // Not make_unique, which would have the library fill a temporary.
    const std::unique_ptr<const Counters> counters(new Counters(client.counters()));
    REQUIRE(counters->messages_sent == 2);
    REQUIRE(counters->messages_received == 3);
    REQUIRE(counters->bytes_sent == 10);
    REQUIRE(counters->bytes_received == 21);
    REQUIRE(counters->bytes_written == 40);
    REQUIRE(counters->bytes_read == 50);
    REQUIRE(counters->credit_stalls == 0);

    // The server takes no messages, so these use up its window.
    for (int count = 0; count < 100; ++count) client.send(std::string(4096, 'x'));
    run_until([&] { return client.counters().credit_stalls > 0; });
    REQUIRE(client.counters().registered_bytes == 0);
}

coro::Task<> check_options_in_coroutines(Session& session) {
    const auto server_options = on_heap(Options{.private_data = "server"});
    const auto client_options = on_heap(Options{.private_data = "client"});
    const coro::Listener listener(session, any_port, *server_options);
    const std::string address = listener.address();
    const coro::Endpoint client = co_await coro::connect(session, address, *client_options);
    const coro::Endpoint server = co_await listener.accept();
    REQUIRE(client.private_data() == "server");
    REQUIRE(server.private_data() == "client");

    co_await client.send("hello");
    const Buffer message = co_await server.recv();
    REQUIRE(message.text() == "hello");
    REQUIRE(server.counters().bytes_received == 5);

    const coro::Endpoint with_defaults = co_await coro::connect(session, address);
    REQUIRE(with_defaults.private_data() == "server");
}

} // namespace

int main() {
    check_session_options();
    {
        Session session(uv_default_loop());
        check_that_bad_options_are_refused(session);
        check_options_of_a_connection(session);
        check_options_of_the_handshake(session);
        check_group_options(session);
        check_counters(session);
        coro::Task<> task = check_options_in_coroutines(session);
        run_until([&] { return task.is_done(); });
        std::move(task).detach(); // throws what ended it
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    REQUIRE(uv_loop_close(uv_default_loop()) == 0);
}
