#include "relay.hpp"

namespace tool {
namespace {

constexpr const char* usage = R"(usage: uvrdma cat [--listen] ADDRESS

Copies standard input to the peer, and the peer's bytes to standard output, until both have ended.
Input from a terminal also ends once the peer has sent something and ended.)";

} // namespace

int cat(std::span<char*> words) {
    Options options;
    bool listens = false;
    const std::vector<Flag> flags{toggle("listen", "wait for one peer", listens)};
    const std::string address = parse({usage, 1, 1, with_connection_flags(options, flags)}, words).front();

    Program program;
    const RelayEnds ends{open_standard_channel(0), open_standard_channel(1), uv_guess_handle(0) == UV_TTY};
    const auto start = [&](const Endpoint& peer) {
        relay(peer, ends, [&](const Error& error) { program.finish(error); });
    };
    Listener listener;
    if (listens) {
        listener = program.session.listen(
            address,
            [&](const Endpoint& peer) {
                start(peer);
                listener.close();
            },
            options);
        program.tell_address(listener.address());
    } else {
        program.session.connect(
            address, [&](const Error& error, const Endpoint& peer) { error ? program.finish(error) : start(peer); },
            options);
    }
    const int status = program.run();
    const bool was_interrupted = status != 0;
    ends.input->close(was_interrupted);
    ends.output->close(was_interrupted);
    return status;
}

} // namespace tool
