// A client of the framed protocol, whose peer sends whatever the input says: a hello, then frames, between the
// program's own calls.

#include "fuzz/puppet.hpp"

using namespace test;

namespace {

constexpr std::size_t max_message_size = 100'000;

void call(const Endpoint& endpoint, unsigned choice, int& pending) {
    static const std::string payload(200'000, 'x');
    const auto done = [&pending](const Error&) { --pending; };
    if (choice < 19) {
        ++pending;
        endpoint.send(borrow(std::span(payload).first(1U << choice >> 1)), done);
    } else if (choice == 19) {
        ++pending;
        endpoint.flush(done);
    } else if (choice < 24) {
        endpoint.pause();
    } else if (choice < 31) {
        endpoint.resume();
    } else {
        endpoint.close();
    }
}

} // namespace

void test::fuzz(Bytes input) {
    Puppet puppet;
    const auto session = make_session(puppet);
    Loop& loop = *Internals::core(*session).loop();
    Endpoint endpoint;
    int pending = 1;
    const auto on_connect = [&](const Error&, const Endpoint& peer) {
        endpoint = peer;
        peer.recv([](Buffer message) { expect(message.size() <= max_message_size, "no message is over the limit"); });
        peer.on_close([&](const Error&) { --pending; });
    };
    session->connect("192.0.2.1:1", on_connect, {.transport = Transport::verbs, .max_message_size = max_message_size});

    const std::string usual = usual_hello();
    const Bytes hello = take_bytes(input);
    loop.dispatch([&] { puppet.events->on_established(hello.empty() ? as_bytes(usual) : hello); });
    while (puppet.events && !input.empty()) {
        const unsigned choice = take_byte(input);
        loop.dispatch([&] {
            if (choice < 32) {
                if (endpoint != Endpoint()) call(endpoint, choice, pending);
            } else if (choice < 64) {
                puppet.complete_all();
            } else if (choice == 64) {
                puppet.events->on_end({});
            } else {
                puppet.receive(take_bytes(input), choice % 2 == 0);
            }
        });
        while (virtual_loop::turn()) {}
    }

    session->close();
    while (virtual_loop::turn() || virtual_loop::fire_next_timer(UINT64_MAX)) {}
    expect(pending == 0, "every callback runs once");
    expect(virtual_loop::open_handles() == 0 && !puppet.events, "nothing is left");
}
