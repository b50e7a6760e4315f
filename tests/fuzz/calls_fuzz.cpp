// The calls layer, whose peer sends whatever messages the input says, between the program's own calls and answers.

#include "fuzz/puppet.hpp"
#include "layers/calls/trailer.hpp"
#include "protocol/frame.hpp"

#include <uvrdma/calls.hpp>

#include <deque>

using namespace test;

namespace {

constexpr CallLimits limits{.max_size = 100, .max_open_calls = 4, .max_waiting_bytes = 2000};

/// Most messages get a trailer that is nearly right, or the input would seldom get past the parser.
std::string take_message(Bytes& input, unsigned choice) {
    std::string message = as_string(take_bytes(input));
    if (choice % 8 == 0) return message;
    const Trailer trailer{.kind = static_cast<Trailer::Kind>(choice % 8),
                          .id = static_cast<std::uint16_t>(take_byte(input) % 8),
                          .number = take_byte(input),
                          .time_ms = take_byte(input) - 1};
    return message + as_string(trailer.encode());
}

void check_parser(Bytes message) {
    const std::optional<Trailer> trailer = Trailer::decode(message);
    if (!trailer) return;
    expect(std::ranges::equal(trailer->encode(), message.last(Trailer::size)),
           "a trailer reads back as it was written");
}

/// It also grants a receive, so that answers keep going out.
std::string frame_with(const std::string& message) {
    std::array<std::byte, protocol::first_body_offset> head{};
    store<std::uint16_t>(head.data() + 2, 1);
    protocol::RecordHeader{protocol::RecordType::message, message.size()}.encode(&head[protocol::frame_header_size]);
    return as_string(head) + message;
}

struct Program {
    void start(const Endpoint& peer) {
        calls = Calls(peer, limits);
        calls.serve([this](const Call& call) {
            expect(call.request().size() <= limits.max_size, "no request is over the limit");
            kept.push_back(call);
            expect(kept.size() <= limits.max_open_calls, "no more calls are open than allowed");
        });
        calls.on_close([this](const Error&) { --pending; });
    }

    void act(unsigned choice) {
        if (choice < 16) {
            call(choice);
        } else if (choice < 20) {
            ticket.cancel();
        } else if (!kept.empty()) {
            if (choice % 2 == 0) kept.front().reply(std::move(kept.front().request()));
            kept.pop_front();
        }
    }

    void call(unsigned choice) {
        const auto done = [this](const Error& error, Buffer reply) {
            expect(reply.size() <= (error ? 0 : limits.max_size), "no reply is over the limit");
            const auto is_text = [](char character) { return character >= ' ' && character <= '~'; };
            expect(std::ranges::all_of(error.message(), is_text), "the peer's words stay text");
            --pending;
        };
        pending += 2;
        ticket = calls.call(choice, "request", done,
                            {.timeout = std::chrono::milliseconds(choice), .on_settled = [this] { --pending; }});
    }

    Calls calls;
    Ticket ticket;
    std::deque<Call> kept;
    int pending = 1;
};

} // namespace

void test::fuzz(Bytes input) {
    Puppet puppet;
    Program program;
    const auto session = make_session(puppet);
    Loop& loop = *Internals::core(*session).loop();
    session->connect("192.0.2.1:1", [&](const Error&, const Endpoint& peer) { program.start(peer); },
                     {.transport = Transport::verbs, .max_queued_bytes = 1000});
    loop.dispatch([&] { puppet.events->on_established(as_bytes(usual_hello())); });
    while (puppet.events && !input.empty()) {
        const unsigned choice = take_byte(input);
        if (choice == 255) virtual_loop::fire_next_timer(virtual_loop::now() + 20);
        if (!puppet.events) break;
        loop.dispatch([&] {
            if (choice < 32) {
                program.act(choice);
            } else if (choice < 64) {
                puppet.complete_all();
            } else if (choice < 255) {
                const std::string message = take_message(input, choice);
                check_parser(as_bytes(message));
                puppet.receive(as_bytes(frame_with(message)), false);
            }
        });
        while (virtual_loop::turn()) {}
    }

    session->close();
    while (virtual_loop::turn() || virtual_loop::fire_next_timer(UINT64_MAX)) {}
    expect(program.pending == 0, "every callback runs once");
    expect(virtual_loop::open_handles() == 0 && !puppet.events, "nothing is left");
}
