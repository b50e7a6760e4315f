#include "rig.hpp"

#include "support/temporary_folder.hpp"

namespace test {

Listener StreamRig::listen_for_streams() {
    const auto note = [this](const Error& error, const StreamPointer& stream) { arrivals.push_back({error, stream}); };
    return rsocket::listen(*server_session, host + ":0", note, server_options);
}

Arrival StreamRig::next_arrival() {
    run_until([&] { return !arrivals.empty(); });
    Arrival arrival = arrivals.front();
    arrivals.pop_front();
    return arrival;
}

StreamPointer StreamRig::accept_stream() {
    const Arrival arrival = next_arrival();
    REQUIRE_MESSAGE(!arrival.error, arrival.error);
    return arrival.stream;
}

Arrival StreamRig::dial_stream(const std::string& address) {
    std::optional<Arrival> arrival;
    const auto note = [&](const Error& error, const StreamPointer& stream) { arrival = Arrival{error, stream}; };
    rsocket::connect(*client_session, address, note, client_options);
    run_until([&] { return arrival.has_value(); });
    return *arrival;
}

StreamPointer StreamRig::connect_stream(const std::string& address) {
    const Arrival arrival = dial_stream(address);
    REQUIRE_MESSAGE(!arrival.error, arrival.error);
    return arrival.stream;
}

Received StreamRig::read_at_least(const StreamPointer& stream, std::size_t size) {
    Received received;
    while (received.bytes.size() < size && !received.error) {
        bool is_done = false;
        stream->read([&](const Error& error, const std::string& bytes) {
            received.bytes += bytes;
            received.error = error;
            is_done = true;
        });
        run_until([&] { return is_done; });
    }
    return received;
}

void StreamRig::write_all(const StreamPointer& stream, std::string_view bytes, std::size_t piece_size) {
    const std::size_t pieces_that_fit =
        rsocket::Stream::max_queued_bytes / (piece_size + rsocket::Stream::cost_of_a_write);
    while (!bytes.empty()) {
        Outcome last;
        for (std::size_t count = 0; count < pieces_that_fit && !bytes.empty(); ++count) {
            const std::string_view piece = bytes.substr(0, piece_size);
            bytes.remove_prefix(piece.size());
            last = Outcome();
            stream->write(std::string(piece), last.completion());
        }
        const Error error = await(last);
        REQUIRE_MESSAGE(!error, error);
    }
}

Error StreamRig::await_close(const StreamPointer& stream) {
    const Outcome closed;
    stream->on_close(closed.completion());
    return await(closed);
}

std::vector<std::string> StreamRig::echo_command() const {
    return on_transport(setting().server, echo_path, {host + ":0"});
}

std::string StreamRig::await_echo_port(Child& echo) {
    return await_line(echo, "listening on " + host + ":");
}

void StreamRig::check_cat_is_echoed(const std::string& address) {
    const std::string bytes = pattern(2 * MiB + 17);
    const TemporaryFolder folder;
    const std::string input = folder.add_file("input", bytes);
    const std::string output = folder.path / "output";

    std::vector<std::string> command = on_transport(setting().client, cat_path, {address});
    command.insert(command.begin(), {"sh", "-c", R"(exec <"$0" >"$1"; shift; exec "$@")", input, output});
    Child cat(command);
    const int status = await(cat);
    CHECK_MESSAGE(status == 0, cat.output());
    CHECK((contents_of(output) == bytes));
}

} // namespace test
