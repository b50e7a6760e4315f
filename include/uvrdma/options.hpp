#pragma once

#include <uvrdma/export.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

namespace uvrdma {

/// What carries a connection.
enum class Transport {
    automatic, ///< What the variable `UVRDMA_TRANSPORT` says. If it is unset, verbs is preferred to software.
    verbs,     ///< An RDMA device: InfiniBand, RoCE or iWARP.
    software,  ///< The library itself, which speaks iWARP on a TCP socket and needs no device.
};

/// The name of a transport: "automatic", "verbs" or "software".
UVRDMA_API const char* to_string(Transport transport) noexcept;

/// Prints the name of a transport.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, Transport transport) {
    return out << to_string(transport);
}

/// What is spoken on a connection. Both sides must choose the same.
enum class Protocol {
    framed, ///< For two uvrdma programs. It adds flow control, large messages, a graceful close and keep-alive.
    /// For a peer that does not use uvrdma. One `send` is one SEND operation, with no header. On iWARP, a client whose
    /// first operation gets no answer also makes a few empty RDMA writes. They work around a fault of Linux's
    /// Soft-iWARP driver, siw, and the peer's program does not see them.
    plain,
};

/// Prints "framed" or "plain".
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, Protocol protocol) {
    return out << (protocol == Protocol::framed ? "framed" : "plain");
}

/// Settings of a session. Name the ones you want, in this order: `{.busy_poll = 1ms}`.
struct SessionOptions {
    /// How long to keep polling an endpoint after its last activity, before the loop sleeps again.
    std::chrono::microseconds busy_poll{0};
    /// The time within which a peer's dead host or link is noticed. It must be at least 4 s, or 0 for never.
    std::chrono::milliseconds keep_alive_timeout = std::chrono::seconds(30);
    /// How many bytes of unread messages all peers together may have waiting, including peers that have gone.
    /// A framed connection takes at least 32 KiB of it, and a connection that does not fit is refused.
    /// Rings in shared memory and windows that have grown take up to a quarter of it.
    std::size_t receive_budget = std::size_t{1} << 30;
    /// If it is set, the session connects and accepts only where the peer has the same secret. Anywhere else,
    /// `connect` fails with `std::errc::permission_denied`. Give it 16 to 4,096 bytes that nobody can guess.
    /// It encrypts connections on TCP, but not the traffic of an RDMA device. With `Transport::software`, a peer that
    /// is on a device is therefore refused. It rules out the plain protocol and `Session::join`.
    std::optional<std::string> secret{};
};

/// Settings of `listen` and `connect`, and of the endpoints that they give.
/// Name the ones you want, in this order: `{.transport = Transport::verbs, .timeout = 2s}`.
struct Options {
    /// Forces a transport. If that one fails, no other is tried.
    Transport transport = Transport::automatic;
    /// What is spoken on the connection.
    Protocol protocol = Protocol::framed;
    /// The time for setting up a connection: all of `connect`, or each stage of a listener's handshake.
    std::chrono::milliseconds timeout = std::chrono::seconds(10);
    /// The time after which `close` gives up and aborts. After a failure, messages wait this long for a first `recv`.
    std::chrono::milliseconds close_timeout = std::chrono::seconds(30);
    /// Bytes for the peer to see in the handshake: at most 32, or 56 with the plain protocol.
    std::string private_data{};
    /// The largest message that this side accepts. With the plain protocol, `receive_size` takes its place.
    std::uint64_t max_message_size = std::uint64_t{64} << 20;
    /// Operations fail while the queue holds this much memory of the library's. Borrowed memory, the oldest operation,
    /// calls and answers do not count. `Endpoint::drain` tells when there is room again.
    std::size_t max_queued_bytes = std::size_t{64} << 20;
    /// For `connect` only: the local IP address to connect from, with or without a port.
    std::string source_address{};
    /// The IP traffic class (DSCP and ECN bits), by which RoCE networks choose the lossless queue.
    /// On InfiniBand and RoCE, a listener without a class uses that of each client.
    std::optional<std::uint8_t> traffic_class{};
    /// On InfiniBand and RoCE, how long the device waits for an acknowledgement before it repeats a packet.
    /// It is rounded up to 4.096 us * 2^n.
    std::optional<std::chrono::microseconds> ack_timeout{};
    /// On TCP, forces CRC32C checksums on all data on or off. If one side forces them on, they are on. If neither side
    /// sets this, two uvrdma programs on the framed protocol use them, unless both see a loopback address.
    /// An encrypted connection has none, since TLS notices any change.
    std::optional<bool> crc{};
    /// For `listen` only: how many connections may be in their handshake at once.
    std::size_t max_handshakes = 1024;
    /// On the plain protocol, the size of each receive buffer, and so of the largest message that may arrive.
    std::size_t receive_size = 4096;
    /// On the plain protocol, the number of receive buffers, and of the messages that may wait during a pause.
    std::size_t receive_count = 16;
    /// For `listen` on the plain protocol only. On iWARP, a server's operations wait for the client's first message.
    /// If your clients expect the server to begin, set this to the longest time that it should wait.
    std::optional<std::chrono::milliseconds> speak_first_after{};
    /// For `connect` on the software transport only. It asks for iWARP's peer-to-peer mode, in which a server on the
    /// plain protocol may send first.
    /// Beware of a server on Linux's siw: its kernel fails if such a client hangs up during the handshake.
    bool peer_to_peer = false;
    /// Keeps a connection within one host off shared memory, as `UVRDMA_SHARED_MEMORY=off` does. Otherwise it moves
    /// there from TCP, if both sides leave the transport automatic and speak the framed protocol.
    bool disable_shared_memory = false;
};

/// Settings of `Session::share`.
struct ShareOptions {
    /// Gives the share only the clients that `Request::hand_to` names it for, and none in turn.
    bool handed_only = false;
};

/// Settings of `Session::join`. Name the ones you want, in this order: `{.network_interface = "eth1"}`.
struct GroupOptions {
    /// `automatic` is UDP, as `software` is, unless `UVRDMA_TRANSPORT` names a transport. `verbs` asks for the
    /// multicast of an InfiniBand or RoCE device, which reaches only the members that ask for it too.
    Transport transport = Transport::automatic;
    /// The name or an IP address of the interface to use. By default, the route to the group decides.
    std::string network_interface{};
    /// Joins only to send, so that the network brings this member no messages.
    bool send_only = false;
    /// How many messages may wait for delivery. More are dropped.
    std::size_t receive_count = 128;
    /// `send` fails while this many bytes wait behind the oldest message, with a fixed cost for each.
    std::size_t max_queued_bytes = std::size_t{64} << 20;
    /// The IP hop limit. 1 keeps messages on the local network.
    std::uint8_t hop_limit = 1;
};

} // namespace uvrdma
