#include "stream.hpp"

#include <algorithm>
#include <utility>

namespace rsocket {

using namespace uvrdma;

namespace {

/// The library would register the memory of a larger write with immediate data, each time.
constexpr std::size_t largest_piece = 64 * 1024;

} // namespace

/// Lives in the endpoint's last callback, and so keeps the stream for as long as the connection. A session that is
/// destroyed never runs that callback. The stream's own callbacks must go then too, because they may hold the stream.
class Stream::Owner {
public:
    explicit Owner(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {}
    Owner(Owner&&) noexcept = default;
    ~Owner() {
        if (!stream_) return;
        stream_->reader_ = nullptr;
        stream_->writes_.clear();
        stream_->closed_ = nullptr;
    }

    void operator()(const Error& error) const { stream_->finish(error); }

private:
    std::shared_ptr<Stream> stream_;
};

void Stream::start(const Endpoint& endpoint, const Greeting& peer) {
    channel_ = Channel(endpoint);
    peer_target_list_ = peer.target_list;
    window_.open(peer);
    endpoint.on_close(Owner(shared_from_this()));
    channel_.recv([self = shared_from_this()](const Error& error, const Message& message) {
        if (error) {
            self->fail(error);
        } else {
            self->receive(message);
        }
    });
    make_room_for_peer();
}

// Receiving.

void Stream::read(ReadCallback done) {
    if (reader_) throw Error(std::errc::operation_in_progress, "the stream is being read already");
    reader_ = std::move(done);
    finish_read();
}

void Stream::receive(const Message& message) {
    if (failure_) return;
    try {
        apply(message);
    } catch (const Error& error) {
        fail(error);
        return;
    }
    make_room_for_peer();
    send_queued();
    finish_read();
}

void Stream::apply(const Message& message) {
    switch (message.kind) {
    case Kind::data:
        if (peer_phase_ != Phase::writing) throw violation("sent data after its end");
        ring_.add(message.value);
        return;
    case Kind::credits: window_.raise_limit(static_cast<std::uint16_t>(message.value)); return;
    case Kind::control: apply_control(message.value); return;
    }
    throw violation("sent a message of the unknown kind " + std::to_string(static_cast<std::uint32_t>(message.kind)));
}

void Stream::apply_control(std::uint32_t value) {
    if (value == half_close) {
        peer_phase_ = std::max(peer_phase_, Phase::half_closed);
    } else if (value == disconnect) {
        peer_phase_ = Phase::disconnected;
        endpoint().close();
    } else {
        throw violation("sent the unknown control message " + std::to_string(value));
    }
}

void Stream::finish_read() {
    const bool has_peer_ended = peer_phase_ != Phase::writing;
    if (!reader_ || !(ring_.has_unread() || has_peer_ended || is_closed_)) return;
    ReadCallback done = std::move(reader_);
    if (ring_.has_unread()) {
        std::string bytes = ring_.take_unread();
        make_room_for_peer();
        done({}, std::move(bytes));
    } else if (has_peer_ended) {
        done({Errc::end_of_stream, "the rsocket peer has ended its stream"}, {});
    } else {
        done(failure_, {});
    }
}

void Stream::make_room_for_peer() {
    if (peer_phase_ != Phase::writing) return;
    while (can_send() && ring_.has_free_buffer()) {
        const ReceiveRing::Offer offer = ring_.offer_free_buffer();
        const RemoteKey buffer = ring_.region().key(endpoint()).slice(offer.offset, ReceiveRing::buffer_size);
        const Target target = target_of(buffer);
        const std::uint64_t entry_offset = offer.number * sizeof target % peer_target_list_.size();
        const RemoteKey entry = peer_target_list_.slice(entry_offset, sizeof target);
        channel_.write(entry, std::as_bytes(std::span(&target, 1)), {Kind::credits, ring_.grant_credits()});
    }
    if (can_send() && ring_.owes_credits()) channel_.send({Kind::credits, ring_.grant_credits()});
}

// Sending.

void Stream::write(std::string bytes, Completion done) {
    const std::size_t cost = bytes.size() + cost_of_a_write;
    Error refusal = failure_;
    if (!refusal && (is_shut_down_ || !can_send())) {
        refusal = {std::errc::broken_pipe, "the stream is shut down or closed"};
    }
    if (!refusal && queued_bytes_ + cost > max_queued_bytes) {
        refusal = {std::errc::no_buffer_space, "over " + std::to_string(max_queued_bytes) + " bytes would be queued"};
        fail(refusal);
    }
    if (refusal || bytes.empty()) {
        if (done) done(refusal);
        return;
    }
    queued_bytes_ += cost;
    writes_.push_back({std::move(bytes), std::move(done)});
    send_queued();
}

void Stream::shutdown() {
    is_shut_down_ = true;
    send_queued();
}

void Stream::send_queued() {
    while (can_send() && !writes_.empty()) {
        Write& write = writes_.front();
        const auto unsent = std::as_bytes(std::span(write.bytes)).subspan(write.sent);
        const std::optional<RemoteKey> place = window_.reserve(std::min(unsent.size(), largest_piece));
        if (!place) return;
        const auto piece = unsent.first(place->size());
        const Message message{Kind::data, static_cast<std::uint32_t>(piece.size())};
        write.sent += piece.size();
        if (write.sent < write.bytes.size()) {
            channel_.write(*place, piece, message);
        } else {
            channel_.write(*place, piece, message, finisher_of(write));
            writes_.pop_front();
        }
    }
    if (can_send() && is_shut_down_) send_end();
}

Completion Stream::finisher_of(Write& write) {
    const std::size_t cost = write.bytes.size() + cost_of_a_write;
    return [self = shared_from_this(), cost, done = std::move(write.done)](const Error& error) mutable {
        self->queued_bytes_ -= cost;
        // A peer that closes as soon as it has the last bytes can outrun their acknowledgement.
        const bool has_failed = error && self->peer_phase_ != Phase::disconnected;
        if (has_failed) self->fail(error);
        if (done) done(has_failed ? self->failure_ : Error());
    };
}

// It is the receiver of a disconnect message that closes the connection. On iWARP, an earlier close could drop the last
// bytes from the sender's TCP queue.
void Stream::send_end() {
    const Phase phase = peer_phase_ == Phase::writing ? Phase::half_closed : Phase::disconnected;
    if (phase == own_phase_) return;
    own_phase_ = phase;
    channel_.send({Kind::control, phase == Phase::half_closed ? half_close : disconnect});
}

// Closing.

void Stream::abort() {
    fail({std::errc::connection_aborted, "the stream was aborted"});
}

void Stream::on_close(Completion closed) {
    if (is_closed_) {
        closed(failure_);
    } else {
        closed_ = std::move(closed);
    }
}

void Stream::fail(const Error& error) {
    if (failure_ || is_closed_) return;
    failure_ = error;
    endpoint().abort();
}

void Stream::finish(const Error& endpoint_error) {
    is_closed_ = true;
    ring_.revoke();
    window_.revoke();

    // After an orderly end, it does not matter how the connection goes: a late credits message may well have failed.
    const bool has_ended_in_order = peer_phase_ == Phase::disconnected || own_phase_ == Phase::disconnected;
    if (!failure_ && !has_ended_in_order) {
        const Error left(std::errc::connection_reset, "the rsocket connection ended before its stream did");
        failure_ = endpoint_error ? endpoint_error : left;
    }
    if (!failure_ && !writes_.empty()) {
        failure_ = {std::errc::broken_pipe, "the rsocket peer closed before all bytes were sent"};
    }

    for (Write& write : std::exchange(writes_, {})) {
        if (write.done) write.done(failure_);
    }
    finish_read();
    Completion closed = std::move(closed_);
    if (closed) closed(failure_);
}

} // namespace rsocket
