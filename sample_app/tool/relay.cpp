#include "relay.hpp"

namespace tool {
namespace {

constexpr std::size_t max_queued_bytes = 1 << 20;

class Relay : public std::enable_shared_from_this<Relay> {
public:
    Relay(const Endpoint& peer, RelayEnds ends, Completion done)
        : peer_(peer), ends_(std::move(ends)), done_(std::move(done)) {}

    void start() {
        peer_.on_close([self = shared_from_this()](const Error& error) { self->on_peer_closed(error); });
        read_from_input();
        read_from_peer();
    }

private:
    /// Makes a callback that runs `next_step` after a success, and ends the relay after a failure.
    Completion continue_with(void (Relay::*next_step)()) {
        return [self = shared_from_this(), next_step](const Error& error) {
            if (error) {
                self->fail(error);
            } else {
                std::invoke(next_step, *self);
            }
        };
    }

    void read_from_input() {
        is_input_paused_ = peer_.endpoint().queued_bytes() >= max_queued_bytes;
        if (is_input_paused_ || has_sent_all_) return;
        ends_.input->read([self = shared_from_this()](const Error& error, std::string_view bytes) {
            if (error) {
                self->fail(error);
            } else {
                self->send_to_peer(bytes);
            }
        });
    }

    void resume_input() {
        if (is_input_paused_) read_from_input();
    }

    void send_to_peer(std::string_view bytes) {
        if (has_sent_all_) return;
        if (bytes.empty()) {
            end_sending();
            return;
        }
        peer_.write(bytes, continue_with(&Relay::resume_input));
        read_from_input();
    }

    void end_sending() {
        has_sent_all_ = true;
        // A failure does not matter here, because a peer that has closed needs no end of file.
        peer_.shutdown([](const Error&) {});
        close_if_both_ended();
    }

    void read_from_peer() {
        peer_.read_start([self = shared_from_this()](const Error& error, Buffer data) {
            self->write_to_output(error, std::move(data));
        });
    }

    void write_to_output(const Error& error, Buffer data) {
        // Stopping the read destroys its callback, which may hold the last reference to this relay.
        const auto self = shared_from_this();
        if (error == Errc::end_of_stream) {
            ends_.output->shutdown(continue_with(&Relay::end_receiving));
        } else if (error) {
            fail(error);
        } else {
            has_received_bytes_ = true;
            peer_.read_stop();
            ends_.output->write(std::move(data), continue_with(&Relay::read_from_peer));
        }
    }

    void end_receiving() {
        has_received_all_ = true;
        if (ends_.input_ends_with_peer && has_received_bytes_) {
            end_sending();
        } else {
            close_if_both_ended();
        }
    }

    void on_peer_closed(const Error& error) {
        is_peer_closed_ = true;
        if (error) {
            fail(error);
        } else {
            close_if_both_ended();
        }
    }

    void close_if_both_ended() {
        if (!has_received_all_) return;
        if (is_peer_closed_) {
            finish({});
        } else if (has_sent_all_) {
            // Closing has a time limit. Flushing first keeps a slow reader from running into it.
            peer_.endpoint().flush([peer = peer_](const Error&) { peer.close(); });
        }
    }

    void fail(const Error& error) {
        has_sent_all_ = true;
        peer_.abort();
        finish(error);
    }

    void finish(const Error& error) {
        if (!done_) return;
        const auto self = shared_from_this();
        const bool failed = static_cast<bool>(error);
        ends_.input->close(failed);
        ends_.output->close(failed);
        Completion done = std::exchange(done_, {});
        done(error);
    }

    Stream peer_;
    RelayEnds ends_;
    Completion done_;
    bool is_input_paused_ = false;
    bool has_received_bytes_ = false;
    bool has_sent_all_ = false;
    bool has_received_all_ = false;
    bool is_peer_closed_ = false;
};

} // namespace

void relay(const Endpoint& peer, RelayEnds ends, Completion done) {
    std::make_shared<Relay>(peer, std::move(ends), std::move(done))->start();
}

} // namespace tool
