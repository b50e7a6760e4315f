#pragma once

#include "channel.hpp"
#include "receive_ring.hpp"
#include "send_window.hpp"

#include <deque>
#include <memory>

namespace rsocket {

/// A byte stream whose peer may be any program on rsockets. `listen` and `connect` of connecting.hpp make it.
///
/// It lasts until both sides have shut down, the peer has closed, or something fails. Dropping the pointers to it
/// closes nothing. A callback whose result is known already runs before the call that is given it returns.
///
/// A peer that breaks the protocol, or leaves without closing its socket, gives an error and not an end of stream.
/// There are no timeouts, datagrams or `riowrite`, and a peer of the other byte order is refused.
class Stream : public std::enable_shared_from_this<Stream> {
public:
    /// The most that unfinished writes may add up to. Each counts its bytes and `cost_of_a_write`.
    static constexpr std::size_t max_queued_bytes = 1024 * 1024;
    static constexpr std::size_t cost_of_a_write = 128;

    using ReadCallback = uvrdma::Callback<void(const uvrdma::Error&, std::string bytes)>;

    /// Gives `done` all bytes that have arrived, once there are any. After the last of them it gives an error:
    /// `uvrdma::Errc::end_of_stream` if the peer has shut down or closed, or else what broke the stream.
    /// A peer can send `ReceiveRing::size` bytes ahead of the reads. Throws `uvrdma::Error` if a read is pending.
    void read(ReadCallback done);
    /// Queues `bytes`. `done` means that they have left the queue, which waits for the peer to make room.
    /// A write beyond `max_queued_bytes` ends the stream with `std::errc::no_buffer_space`, so that it has no gap.
    void write(std::string bytes, uvrdma::Completion done = {});
    /// Ends this side's writing, after all earlier writes. Later ones fail with `std::errc::broken_pipe`.
    void shutdown();
    /// Ends the connection now.
    void abort();
    /// Sets the callback for the end of the connection. Its error is empty if the peer ended its stream in order and
    /// all that was queued was sent. Bytes that have arrived can still be read afterwards.
    void on_close(uvrdma::Completion closed);

    /// For its addresses and its transport.
    const uvrdma::Endpoint& endpoint() const { return channel_.endpoint(); }

    // What follows is for connecting.cpp.

    explicit Stream(uvrdma::Session& session) : ring_(session), window_(session) {}

    /// This side's private data. `peer` is a `uvrdma::Request` or a `uvrdma::KeySource`.
    template <class Peer> std::string greeting_for(const Peer& peer) const {
        const uvrdma::RemoteKey first_buffer = ring_.region().key(peer).slice(0, ReceiveRing::buffer_size);
        return encode_greeting({ReceiveRing::credits, window_.region().key(peer), first_buffer});
    }
    /// Takes over the endpoint's callbacks.
    void start(const uvrdma::Endpoint& endpoint, const Greeting& peer);

private:
    /// How far one side is. It only moves down this list.
    enum class Phase { writing, half_closed, disconnected };

    struct Write {
        std::string bytes;
        uvrdma::Completion done;
        std::size_t sent = 0;
    };

    class Owner;

    void receive(const Message& message);
    void apply(const Message& message);
    void apply_control(std::uint32_t value);
    void finish_read();

    bool can_send() const { return endpoint().is_open(); }
    void make_room_for_peer();
    void send_queued();
    void send_end();
    uvrdma::Completion finisher_of(Write& write);

    void fail(const uvrdma::Error& error);
    void finish(const uvrdma::Error& endpoint_error);

    ReceiveRing ring_;
    SendWindow window_;
    Channel channel_;
    uvrdma::RemoteKey peer_target_list_;

    Phase own_phase_ = Phase::writing;
    Phase peer_phase_ = Phase::writing;
    bool is_shut_down_ = false; ///< `own_phase_` follows once the queue is empty.
    bool is_closed_ = false;
    uvrdma::Error failure_;

    std::deque<Write> writes_;
    std::size_t queued_bytes_ = 0;
    ReadCallback reader_;
    uvrdma::Completion closed_;
};

} // namespace rsocket
