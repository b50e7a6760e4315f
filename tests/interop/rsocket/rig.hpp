#pragma once

#include "../../../sample_app/rsocket/connecting.hpp"
#include "support/rig.hpp"

namespace test {

inline const std::string cat_path = "sample_app/rsocket/rsocket_cat";
inline const std::string echo_path = "sample_app/rsocket/rsocket_echo";
inline const std::string socket_program_path = "tests/interop/rsocket/socket_program";

using StreamPointer = std::shared_ptr<rsocket::Stream>;

/// What `rsocket::listen` or `rsocket::connect` gave.
struct Arrival {
    Error error;
    StreamPointer stream;
};

/// What a stream gave to its reads.
struct Received {
    std::string bytes;
    Error error;
};

/// A rig whose calls on streams return when they are done.
struct StreamRig : Rig {
    /// A listener on a free port, whose clients go to `next_arrival`.
    Listener listen_for_streams();
    Arrival next_arrival();
    StreamPointer accept_stream();
    Arrival dial_stream(const std::string& address);
    StreamPointer connect_stream(const std::string& address);

    /// Reads until it has `size` bytes or more, or an error.
    Received read_at_least(const StreamPointer& stream, std::size_t size);
    Received read_to_end(const StreamPointer& stream) { return read_at_least(stream, SIZE_MAX); }
    /// Makes one write for each `piece_size` bytes.
    void write_all(const StreamPointer& stream, std::string_view bytes, std::size_t piece_size);
    Error await_close(const StreamPointer& stream);

    /// The command for `rsocket_echo` on a free port.
    std::vector<std::string> echo_command() const;
    std::string await_echo_port(Child& echo);
    /// Checks that `rsocket_cat` gets many buffers' worth back from the echo server at `address`.
    void check_cat_is_echoed(const std::string& address);

    std::deque<Arrival> arrivals;
};

} // namespace test
