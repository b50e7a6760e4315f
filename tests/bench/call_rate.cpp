// How many round trips of 64 bytes a polling client and server make on TCP.
//
//   call_rate serve|call PORT bare|calls IN_FLIGHT
//
//   bare    each is a message and its echo
//   calls   each is a call with a deadline, and its reply
//
// After 0.2 s of warming up and 1 s of counting, the caller prints its round trips per second.

#include <iostream>
#include <uvrdma/calls.hpp>
#include <uvrdma/uvrdma.hpp>

using namespace uvrdma;
using namespace std::chrono_literals;

namespace {

constexpr std::array<std::byte, 64> request{};
std::uint64_t round_trips = 0;

void echo_messages(const Endpoint& client) {
    client.recv([client](Buffer message) { client.send(message); });
}

void echo_calls(const Endpoint& client) {
    Calls(client).serve([](const Call& call) { call.reply(call.request()); });
}

void keep_sending(const Endpoint& server, std::size_t in_flight) {
    server.recv([server](Buffer) {
        ++round_trips;
        server.send(request);
    });
    for (std::size_t count = 0; count < in_flight; ++count) server.send(request);
}

void keep_calling(const Calls& calls) {
    const auto on_reply = [&calls](const Error& error, Buffer) {
        if (error) throw Error(error);
        ++round_trips;
        keep_calling(calls);
    };
    calls.call(1, request, on_reply, {.timeout = 500ms});
}

void count_round_trips(Session& session) {
    start_timer(session, 200ms, [&session](const Error&) {
        start_timer(session, 1s, [before = round_trips, began_ns = uv_hrtime()](const Error&) {
            std::cout << (round_trips - before) * 1'000'000'000 / (uv_hrtime() - began_ns) << '\n';
            uv_stop(uv_default_loop());
        });
    });
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 5) return 2;
    const std::string address = std::string("127.0.0.1:") + argv[2];
    const bool is_bare = std::string_view(argv[3]) == "bare";
    const std::size_t in_flight = std::stoul(argv[4]);
    const Options on_tcp{.transport = Transport::software};
    Calls calls;
    Session session(uv_default_loop(), {.busy_poll = 1s});
    Listener listener;
    const auto serve = [&](const Endpoint& client) {
        (is_bare ? echo_messages : echo_calls)(client);
        listener.close();
    };
    const auto call = [&](const Error& error, const Endpoint& server) {
        if (error) throw Error(error);
        count_round_trips(session);
        if (is_bare) {
            keep_sending(server, in_flight);
            return;
        }
        calls = Calls(server);
        for (std::size_t count = 0; count < in_flight; ++count) keep_calling(calls);
    };
    if (std::string_view(argv[1]) == "serve") {
        listener = session.listen(address, serve, on_tcp);
    } else {
        session.on_log([](std::string_view line) { std::cerr << line << '\n'; });
        session.connect(address, call, on_tcp);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return 0;
} catch (const Error& error) {
    std::cerr << error.message() << '\n';
    return 1;
}
