#include "relay.hpp"

namespace tool {
namespace {

constexpr std::size_t most_queued = 1 << 20;

class Relay : public std::enable_shared_from_this<Relay> {
public:
    Relay(const Endpoint& peer, RelayEnds ends, Completion done)
        : peer_(peer), ends_(std::move(ends)), done_(std::move(done)) {}

    void start() {
        peer_.on_close([self = shared_from_this()](const Error& error) {
            self->is_closed_ = true;
            error ? self->fail(error) : self->advance();
        });
        pull();
        push();
    }

private:
    void pull() {
        is_held_back_ = peer_.endpoint().queued_bytes() >= most_queued;
        if (is_held_back_ || has_sent_all_) return;
        ends_.input->read([self = shared_from_this()](const Error& error, std::string_view bytes) {
            error ? self->fail(error) : self->send(bytes);
        });
    }

    void send(std::string_view bytes) {
        if (has_sent_all_) return;
        if (bytes.empty()) return end_sending();
        peer_.write(bytes, [self = shared_from_this()](const Error& error) {
            if (error) return self->fail(error);
            if (self->is_held_back_) self->pull();
        });
        pull();
    }

    void end_sending() {
        has_sent_all_ = true;
        peer_.shutdown([](const Error&) {}); // a peer that has closed needs no end of file
        advance();
    }

    void push() {
        peer_.read_start(
            [self = shared_from_this()](const Error& error, Buffer data) { self->take(error, std::move(data)); });
    }

    void take(const Error& end, Buffer data) {
        const auto self = shared_from_this();
        if (end == Errc::end_of_stream) {
            return ends_.output->shutdown(
                [self](const Error& error) { error ? self->fail(error) : self->end_receiving(); });
        }
        if (end) return fail(end);
        has_heard_ = true;
        peer_.read_stop();
        ends_.output->write(std::move(data), [self](const Error& error) { error ? self->fail(error) : self->push(); });
    }

    void end_receiving() {
        has_received_all_ = true;
        ends_.input_ends_with_peer&& has_heard_ ? end_sending() : advance();
    }

    void advance() {
        if (has_received_all_ && is_closed_) return finish({});
        if (has_received_all_ && has_sent_all_) close_once_taken();
    }

    // Closing has a time limit, and a slow reader must not run into it.
    void close_once_taken() {
        peer_.endpoint().flush([peer = peer_](const Error&) { peer.close(); });
    }

    void fail(const Error& error) {
        has_sent_all_ = true;
        peer_.abort();
        finish(error);
    }

    void finish(const Error& error) {
        if (!done_) return;
        const auto self = shared_from_this();
        ends_.input->close(static_cast<bool>(error));
        ends_.output->close(static_cast<bool>(error));
        std::exchange(done_, {})(error);
    }

    Stream peer_;
    RelayEnds ends_;
    Completion done_;
    bool is_held_back_ = false;
    bool has_heard_ = false;
    bool has_sent_all_ = false;
    bool has_received_all_ = false;
    bool is_closed_ = false;
};

} // namespace

void relay(const Endpoint& peer, RelayEnds ends, Completion done) {
    std::make_shared<Relay>(peer, std::move(ends), std::move(done))->start();
}

} // namespace tool
