#include "addresses.hpp"
#include "commands.hpp"
#include "relay.hpp"
#include "service.hpp"
#include "system.hpp"

namespace tool {
namespace {

constexpr const char* cat_usage = R"(usage: uvrdma cat [--listen] ADDRESS)";

constexpr const char* cat_description =
    R"(Copies standard input to the peer, and the peer's bytes to standard output, until both have ended.
Input from a terminal also ends once the peer has sent something and ended.
The exit status is 0 only if each side has written out all of the other's bytes, for a file as far as the disk.

At the peer's end, a TCP socket as standard output is shut down for sending, and so is a local socket that is
standard input too. A pipe or any other local socket is closed. Its reader sees that only if no other process holds
it open, so put a wrapper such as "timeout" around the whole pipeline.
A TCP socket that is reset fails both sides, and any failure resets a TCP socket.

The listener may also be a program of your own with a Stream. Status 0 then means that its library has received
all bytes, and that the stream has ended gracefully.)";

int run_cat(std::span<char*> words) {
    CommandOptions options;
    bool listens = false;
    const std::vector<Flag> flags{switch_flag("listen", "wait for one peer", listens)};
    const auto operands = parse_command_line({cat_command, 1, 1, with_connection_flags(options, flags)}, words);
    const std::string address = read_address(operands.front(), listens ? Side::listening : Side::connecting);

    Program program(options.session);
    RelayEnds ends{
        .input = open_standard_channel(0),
        .output = open_standard_channel(1),
        .input_ends_with_peer = uv_guess_handle(0) == UV_TTY,
    };
    const auto start_relay = [&](const Endpoint& peer) {
        relay(peer, ends, [&](const Error& error) { program.finish(error); });
    };
    Listener listener;
    const auto on_first_client = [&](const Endpoint& peer) {
        announce_encryption(peer);
        start_relay(peer);
        listener.close();
    };
    const auto on_connect = [&](const Error& error, const Endpoint& peer) {
        if (error) {
            program.finish(error);
        } else {
            if (!is_standard_error_a_connection()) {
                warn_of_fallback(peer);
                announce_encryption(peer);
            }
            ends.peer_is_stream = !offers(peer, cat_service);
            start_relay(peer);
        }
    };
    if (listens) {
        listener = listen_for(cat_service, program.session, address, on_first_client, options);
        program.announce_listener(listener.address());
    } else {
        options.private_data = cat_service.protocol;
        program.session.connect(address, on_connect, options);
    }
    return program.run();
}

} // namespace

const Command cat_command{"cat", "copy standard input and output to and from a peer", cat_usage, cat_description,
                          run_cat};

} // namespace tool
