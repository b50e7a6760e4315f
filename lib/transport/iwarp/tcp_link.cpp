#include "transport/iwarp/tcp_link.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"

#include <algorithm>

namespace uvrdma::detail::iwarp {
namespace {

// What one link may move before the rest of the loop gets a turn.
constexpr std::size_t bytes_per_turn = 4 * mebibyte;
// This is enough to see a segment's trailer, a small segment, and where the large one after it belongs.
constexpr std::size_t bulk_lookahead = 128;

Error socket_error(std::ptrdiff_t result) {
    if (result == -ETIMEDOUT) return silent_peer_error();
    return system_error(result == -EPIPE ? ECONNRESET : static_cast<int>(-result));
}

// Linux's siw loses its listener for good if a caller hangs up before siw has accepted it.
constexpr std::chrono::milliseconds time_to_accept{250};

} // namespace

void TcpLink::destroy() noexcept {
    context_.loop.stop_polling(*this);
    if (socket_ && resets_on_close_) socket_.reset_on_close();
    watcher_.reset();
    if (socket_ && state_ <= State::awaiting_reply) {
        // Without memory for the timer, the socket closes at once.
        failure_of([this] { context_.loop.keep_for(time_to_accept, [kept = std::move(socket_)] {}); });
    }
    delete this;
}

template <class Step> void TcpLink::end_on_failure(Step&& step) {
    try {
        step();
    } catch (const Violation& violation) {
        failure_of([&] { terminate(violation); }); // without memory for that, the peer gets a reset
        end(violation);
    } catch (const Error& error) {
        end(error);
    } catch (const std::bad_alloc&) {
        end(no_memory());
    }
}

void TcpLink::on_ready(int status, int events) {
    end_on_failure([&] {
        if (state_ == State::connecting) {
            send_request();
            return;
        }
        if (state_ == State::awaiting_reply) read_reply();
        if (state_ < State::accepted || state_ == State::ended) return;
        if (state_ == State::accepted) {
            state_ = State::open;
            events_.on_established({});
        }
        // After an error libuv stops watching, and what is unread may say why.
        const bool has_failed = status < 0 || failure_;
        if (has_failed || (events & UV_READABLE) != 0) receive(has_failed);
        if (state_ == State::ended) return;
        if (failure_) {
            end(failure_);
        } else if (status < 0) {
            end(socket_error(-ECONNRESET));
        } else if ((events & UV_WRITABLE) != 0) {
            on_writable();
        } else if (!is_blocked_ && (sender_.has_output() || state_ == State::draining)) {
            transmit();
        }
    });
}

void TcpLink::on_writable() {
    is_blocked_ = false;
    if (state_ == State::flushing) {
        socket_.shut_down_sending();
        state_ = State::shut_down;
    }
    transmit();
}

void TcpLink::poll() {
    if (state_ >= State::accepted) on_ready(0, UV_READABLE);
}

/// Reads for one turn of the loop or, with `until_empty`, all that the socket has.
void TcpLink::receive(bool until_empty) {
    std::size_t total = 0;
    while (until_empty || total < bytes_per_turn) {
        if (is_plain_ && !until_empty && events_.is_backlogged()) return; // TCP then holds the peer back
        const MutableBytes target = deframer_.target();
        const std::size_t scratch_size = deframer_.is_in_bulk() ? bulk_lookahead : Context::scratch_size;
        const MutableBytes scratch(context_.scratch.data(), scratch_size);
        const std::ptrdiff_t result = socket_.receive(target, scratch);
        if (result == -EAGAIN) return;
        if (result <= 0) {
            on_input_end(result);
            return;
        }

        const auto size = static_cast<std::size_t>(result);
        const std::size_t placed = std::min(size, target.size());
        context_.loop.note_activity(*this);
        nudger_.note_peer_heard();
        if (placed != 0) deframer_.fill(placed);
        deframer_.feed(scratch.first(size - placed));
        total += size;
        const bool is_emptied = size < target.size() + scratch.size();
        const bool owner_wants_to_run = placement_.take_owner_wants_to_run();
        if (!until_empty && (owner_wants_to_run || is_emptied)) return;
    }
}

void TcpLink::on_input_end(std::ptrdiff_t result) {
    if (failure_) {
        end(failure_);
    } else if (result < 0) {
        end(socket_error(result));
    } else if (!deframer_.is_between_fpdus() || !placement_.is_between_messages()) {
        end(disconnected_in_message_error());
    } else {
        resets_on_close_ = false;
        end({});
    }
}

void TcpLink::post(WorkPtr work) {
    nudger_.note_work();
    sender_.post(std::move(work));
}

void TcpLink::nudge() {
    if (state_ != State::open) return;
    end_on_failure([this] {
        sender_.post_signal(WorkKind::write);
        push();
    });
}

void TcpLink::push() {
    if (is_blocked_ || failure_ || state_ != State::open || !sender_.has_output()) return;
    context_.loop.note_activity(*this);
    try {
        transmit();
    } catch (const Violation& violation) {
        terminate(violation);
        fail_later(violation);
    }
}

std::byte* TcpLink::room_to_send(std::size_t size) {
    if (state_ != State::open || is_blocked_ || !sender_.can_send_alone(size)) return nullptr;
    return context_.scratch.data() + Sender::lone_payload_offset;
}

void TcpLink::send_at_once(std::size_t size) {
    const Bytes fpdu = sender_.frame_lone_send(context_.scratch.data(), size);
    const std::ptrdiff_t sent = socket_.send(fpdu);
    may_have_backlog_ = true;
    context_.loop.note_activity(*this);
    if (sent == std::ssize(fpdu)) return;
    if (sent < 0 && sent != -EAGAIN) {
        fail_later(socket_error(sent));
        return;
    }
    sender_.keep_unsent(fpdu, static_cast<std::size_t>(std::max<std::ptrdiff_t>(sent, 0)));
    is_blocked_ = true;
    watcher_->watch(UV_READABLE | UV_WRITABLE);
}

void TcpLink::transmit() {
    std::size_t total = 0;
    while (state_ < State::flushing && sender_.has_output() && !is_blocked_) {
        const auto parts = std::span(context_.parts).first(sender_.gather(context_.parts));
        const std::ptrdiff_t result = socket_.send(parts);
        if (result < 0 && result != -EAGAIN) {
            fail_later(socket_error(result));
            return;
        }
        const auto sent = static_cast<std::size_t>(std::max<std::ptrdiff_t>(result, 0));
        std::size_t gathered = 0;
        for (const Bytes part : parts) gathered += part.size();
        sender_.consume(sent);
        total += sent;
        may_have_backlog_ = true;
        const bool is_socket_full = sent < gathered;
        const bool is_turn_over = total >= bytes_per_turn && sender_.has_output();
        is_blocked_ = is_socket_full || is_turn_over;
    }
    if (state_ == State::draining && sender_.is_drained()) {
        // siw drops data that shares a TCP segment with the FIN.
        socket_.watch_unsent_data();
        state_ = State::flushing;
        is_blocked_ = true;
    }
    watcher_->watch(is_blocked_ ? UV_READABLE | UV_WRITABLE : UV_READABLE);
}

void TcpLink::disconnect() {
    if (state_ != State::open) return;
    state_ = State::draining;
    context_.loop.poll_again(*this);
}

// TCP_USER_TIMEOUT would do this, but it also gives up on a peer whose window is closed because its loop is busy.
void TcpLink::check_alive() {
    if (!may_have_backlog_ || state_ == State::ended) return; // an idle socket has TCP's own keep-alive
    const Socket::Delivery delivery = socket_.delivery();
    may_have_backlog_ = delivery.has_backlog;
    const bool is_unanswered_twice = was_unanswered_ && delivery.is_unanswered;
    was_unanswered_ = delivery.is_unanswered;
    const auto max_silence =
        context_.keep_alive_timeout / checks_per_keep_alive_timeout * (checks_per_keep_alive_timeout - 2);
    if (is_unanswered_twice && delivery.silence >= max_silence) fail_later(silent_peer_error());
}

void TcpLink::fail_later(const Error& error) {
    if (!failure_) failure_ = error;
    is_blocked_ = true;
    context_.loop.poll_again(*this);
}

void TcpLink::terminate(const Violation& violation) {
    if (state_ >= State::shut_down || failure_) return;
    if (!sender_.terminate(violation.fault(), placement_.headers_to_quote())) return;
    // The Terminate gets one try. A peer that does not read gets a reset instead.
    const std::ptrdiff_t sent = socket_.send(std::span(context_.parts).first(sender_.gather(context_.parts)));
    if (sent > 0) sender_.consume(static_cast<std::size_t>(sent));
    resets_on_close_ = !sender_.is_drained();
    state_ = std::max(state_, State::shut_down);
}

void TcpLink::end(const Error& error) {
    state_ = State::ended;
    if (watcher_) watcher_->watch(0);
    events_.on_end(error);
}

} // namespace uvrdma::detail::iwarp
