#include "transport/iwarp/tcp_link.hpp"

#include "base/errors.hpp"
#include "loop/random_bytes.hpp"
#include "loop/system_errors.hpp"
#include "transport/iwarp/tcp_incoming.hpp"

#include <algorithm>

namespace uvrdma::detail::iwarp {
namespace {

// What one link may move before the rest of the loop gets a turn.
constexpr std::size_t bytes_per_turn = 4 * mebibyte;
constexpr std::size_t min_segment_size = 128;
constexpr std::size_t max_work_size = std::size_t{1} << 31;

Error socket_error(std::ptrdiff_t result) {
    if (result == -ETIMEDOUT) return silent_peer_error();
    return system_error(result == -EPIPE ? ECONNRESET : static_cast<int>(-result));
}

WorkKind work_for(ReadySignal signal) {
    switch (signal) {
    case ReadySignal::write: return WorkKind::write;
    case ReadySignal::read: return WorkKind::read;
    default: return WorkKind::send;
    }
}

} // namespace

TcpLink::TcpLink(Context& context, const Address& peer, std::uint64_t stream, const LinkSettings& settings,
                 LinkEvents& events)
    : Pollable(context.loop), context_(context),
      sealed_(settings.tls ? std::make_unique<SealedStream>(settings.tls, context.records) : nullptr),
      responder_(events, settings.is_keyless ? context.no_stags : context.stags), sender_(responder_),
      placement_(responder_, sender_), deframer_(placement_), is_plain_(settings.options.protocol == Protocol::plain),
      asks_for_crc_(settings.asks_for_crc) {
    facts_.peer = peer;
    facts_.serial = stream;
    facts_.max_transfer = max_work_size;
    facts_.max_head = max_work_size;
    facts_.has_atomics = true;
    facts_.is_encrypted = sealed_ != nullptr;
    placement_.settings.receive_size = settings.queues.receive_size;
    placement_.settings.stream = facts_.serial;
    sender_.settings.sink_stag = random_number<std::uint32_t>() | KeyTable::lowest_key;
}

LinkPtr TcpLink::connect(Context& context, const Address& peer, const std::optional<Address>& source,
                         const LinkSettings& settings, LinkEvents& events) {
    auto* link = new TcpLink(context, peer, KeyTable::new_serial(), settings, events);
    LinkPtr owner(link);
    link->make_initiator(source, settings);
    if (settings.awaits_request) {
        events.on_ready_to_request();
    } else {
        link->request();
    }
    return owner;
}

void TcpLink::make_initiator(const std::optional<Address>& source, const LinkSettings& settings) {
    facts_.may_move = true; // the server, and then the move, find out whether it is on this host
    const auto prepare = [this, traffic_class = settings.options.traffic_class](Socket& socket) {
        return prepare_socket(socket, traffic_class);
    };
    auto make_data = [this, make = settings.make_private_data](const Address& local) {
        facts_.local = local;
        return make(facts_);
    };
    initiator_ = std::make_unique<Initiator>(context_, facts_.peer, source, settings, prepare, std::move(make_data));
}

LinkPtr TcpLink::ask_again(const LinkSettings& settings) {
    auto* link = new TcpLink(context_, facts_.peer, facts_.serial, settings, events());
    LinkPtr owner(link);
    link->facts_.local = facts_.local;
    link->make_initiator({}, settings);
    link->initiator_->await_reply_on(give_up_socket());
    return owner;
}

std::unique_ptr<Incoming> TcpLink::hear_again() {
    return std::make_unique<TcpIncoming>(give_up_socket(), facts_.peer, make_request(2, false, false, {}));
}

Socket TcpLink::give_up_socket() {
    if (state_ != State::open || failure_ || !sender_.is_drained()) throw disconnected_in_handshake_error();
    state_ = State::ended;
    watcher_.reset();
    return std::move(socket_);
}

LinkPtr TcpLink::accept(Context& context, Socket& socket, const Address& peer, std::uint64_t stream,
                        const MpaFrame& request, const LinkSettings& settings, LinkEvents& events) {
    auto* link = new TcpLink(context, peer, stream, settings, events);
    LinkPtr owner(link);
    link->facts_.local = socket.local_address();
    link->facts_.may_move = is_on_one_host(link->facts_.local, peer);
    link->watcher_ = link->prepare_socket(socket, settings.options.traffic_class);
    const MpaFrame reply =
        make_reply(request, settings.asks_for_crc, as_bytes(settings.make_private_data(link->facts_)));
    const Agreement agreed = settings.tls ? sealed_agreement : responders_agreement(reply);
    send_mpa_frame(socket, reply);
    link->socket_ = std::move(socket);
    link->start_stream(agreed);
    link->placement_.settings.awaited = agreed.ready;
    if (agreed.ready == ReadySignal::none) {
        link->facts_.must_receive_first = true;
        link->state_ = State::accepted;
        context.loop.poll_again(*link);
    }
    return owner;
}

void TcpLink::destroy() noexcept {
    context_.loop.stop_polling(*this);
    if (initiator_) initiator_->give_up();
    if (socket_ && resets_on_close_) socket_.reset_on_close();
    delete this;
}

std::unique_ptr<Watcher> TcpLink::prepare_socket(Socket& socket, std::optional<std::uint8_t> traffic_class) {
    socket.tune(context_.keep_alive_timeout);
    if (facts_.peer.is_loopback()) socket.use_cheapest_congestion_control();
    if (traffic_class) socket.set_traffic_class(facts_.peer.family(), *traffic_class);
    return std::make_unique<Watcher>(context_.loop, socket.descriptor(),
                                     [this](int status, int events) { on_ready(status, events); });
}

void TcpLink::continue_opening() {
    if (state_ == State::accepted) {
        state_ = State::open;
        events().on_established({});
        return;
    }
    std::optional<Initiator::Opened> opened = initiator_->advance();
    if (!opened) return;
    initiator_.reset();
    socket_ = std::move(opened->socket);
    watcher_ = std::move(opened->watcher);
    if (!opened->reply.rejected) {
        on_acceptance(*opened);
        return;
    }
    state_ = State::ended; // whatever follows the reply is never read
    watcher_->watch(0);
    events().on_rejected(as_bytes(opened->reply.private_data));
}

void TcpLink::on_acceptance(const Initiator::Opened& opened) {
    // A reply that cannot be agreed to is answered with a Terminate, which needs this setting already.
    sender_.settings.crc = opened.reply.crc || opened.request.crc;
    const Agreement agreed = sealed_ ? sealed_agreement : initiators_agreement(opened.request, opened.reply);
    start_stream(agreed);
    nudger_.expect_deaf_peer();
    if (agreed.ready != ReadySignal::none) responder_.post_signal(work_for(agreed.ready));
    events().on_established(as_bytes(opened.reply.private_data));
    if (opened.request.revision == 1) {
        facts_.shortcoming = "the peer hung up on MPA revision 2, and revision 1 allows only one read at a time";
    }
    feed(as_bytes(opened.after_reply));
}

void TcpLink::start_stream(const Agreement& agreed) {
    facts_.max_reads = agreed.ord;
    responder_.max_own_reads = agreed.ord;
    responder_.max_peers_reads = agreed.ird;
    has_negotiated_reads_ = agreed.is_negotiated;
    sender_.settings.crc = agreed.crc;
    deframer_.checks_crc = agreed.crc;
    // siw fails a CRC that two TCP segments share. It has CRCs only if this side asks for them.
    socket_.keep_sends_apart(agreed.crc && asks_for_crc_);
    // RFC 5044 section 4.5: an adapter does best with FPDUs that fit one TCP segment.
    const std::size_t tcp_segment = std::max(round_down_to_words(socket_.max_segment_size()), 2 * min_segment_size);
    sender_.settings.segment_size = std::min(tcp_segment - length_size - crc_size, max_segment_size);
    state_ = State::open;
    watch_socket();
}

void TcpLink::note_framed_peer(bool has_device) {
    facts_.has_atomics = !has_device; // few iWARP devices have them, and the others would end the connection
    if (has_device) {
        fences_.await_first_frame();
        return;
    }
    nudger_.stop();
    socket_.keep_sends_apart(false);
    sender_.settings.segment_size = max_segment_size;
    if (!has_negotiated_reads_) {
        // uvrdma's software transport serves this many, even if a failed first try has made it speak revision 1.
        responder_.max_own_reads = max_read_depth;
        facts_.max_reads = max_read_depth;
        facts_.shortcoming = nullptr;
    }
}

template <class Step> void TcpLink::end_on_failure(Step&& step) {
    try {
        step();
    } catch (const Violation& violation) {
        terminate(violation.fault());
        end(violation);
    } catch (const Denied& denied) {
        terminate(fault_of(denied));
        end(denied);
    } catch (const Error& error) {
        end(error);
    } catch (const std::bad_alloc&) {
        end(no_memory());
    }
}

void TcpLink::on_ready(int status, int events) {
    end_on_failure([&] {
        if (state_ < State::open) continue_opening();
        if (state_ < State::open || state_ == State::ended) return;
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

void TcpLink::read_now() {
    if (state_ >= State::accepted) on_ready(0, UV_READABLE);
}

void TcpLink::poll() {
    if (!is_spinning_ && context_.loop.is_busy_polling()) set_spinning(true);
    read_now();
}

void TcpLink::set_spinning(bool is_spinning) {
    if (state_ < State::open || state_ == State::ended) return;
    is_spinning_ = is_spinning;
    watch_socket();
}

/// Reads for one turn of the loop or, with `until_empty`, all that the socket has.
void TcpLink::receive(bool until_empty) {
    std::size_t total = 0;
    while (until_empty || total < bytes_per_turn) {
        if (is_plain_ && !until_empty && events().is_backlogged()) return; // TCP then holds the peer back
        const MutableBytes target = sealed_ ? MutableBytes() : deframer_.target();
        const std::size_t scratch_size = sealed_ ? Context::scratch_size : deframer_.lookahead(Context::scratch_size);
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
        if (placed != 0) deframer_.fill(placed);
        feed(scratch.first(size - placed));
        total += size;
        const bool is_emptied = size < target.size() + scratch.size();
        const bool owner_wants_to_run = placement_.take_owner_wants_to_run();
        if (!until_empty && (owner_wants_to_run || is_emptied)) return;
    }
}

inline void TcpLink::feed(Bytes input) {
    if (sealed_) {
        sealed_->feed(input, deframer_);
    } else {
        deframer_.feed(input);
    }
}

inline std::ptrdiff_t TcpLink::send(std::span<const Bytes> parts) {
    return sealed_ ? sealed_->send(socket_, parts) : socket_.send(parts);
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
    responder_.post(std::move(work));
}

void TcpLink::nudge() {
    const bool has_heard_peer = placement_.has_had_message() || responder_.finished_reads() != 0;
    if (has_heard_peer || state_ != State::open) {
        nudger_.stop();
        return;
    }
    end_on_failure([this] {
        responder_.post_signal(WorkKind::write);
        push();
    });
}

void TcpLink::push() {
    if (is_blocked_ || failure_ || state_ != State::open || !sender_.has_output()) return;
    context_.loop.note_activity(*this);
    try {
        transmit();
    } catch (const Denied& denied) {
        terminate(fault_of(denied));
        fail_later(denied);
    }
}

std::byte* TcpLink::room_to_send(std::size_t size) {
    if (state_ != State::open || is_blocked_ || !sender_.can_send_alone(size)) return nullptr;
    return context_.scratch.data() + Sender::lone_payload_offset;
}

void TcpLink::send_at_once(std::size_t size) {
    const Bytes fpdu = sender_.frame_lone_send(context_.scratch.data(), size);
    const std::ptrdiff_t sent = sealed_ ? sealed_->send(socket_, {&fpdu, 1}) : socket_.send(fpdu);
    may_have_backlog_ = true;
    context_.loop.note_activity(*this);
    if (sent == std::ssize(fpdu)) return;
    if (sent < 0 && sent != -EAGAIN) {
        fail_later(socket_error(sent));
        return;
    }
    sender_.keep_unsent(fpdu, static_cast<std::size_t>(std::max<std::ptrdiff_t>(sent, 0)));
    is_blocked_ = true;
    watch_socket();
}

void TcpLink::transmit() {
    const auto room =
        std::span(context_.parts).first(socket_.keeps_sends_apart() ? Sender::parts_per_fpdu : Socket::max_parts);
    std::size_t total = 0;
    while (state_ < State::flushing && sender_.has_output() && !is_blocked_) {
        const auto parts = room.first(sender_.gather(room));
        const std::ptrdiff_t result = send(parts);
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
    watch_socket();
}

// A socket that is in no poll set gets its bytes sooner, because the kernel then has nobody to tell.
void TcpLink::watch_socket() {
    if (is_blocked_) {
        watcher_->watch(UV_READABLE | UV_WRITABLE);
    } else {
        watcher_->watch(is_spinning_ ? 0 : UV_READABLE);
    }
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

void TcpLink::terminate(Fault fault) try {
    if (state_ >= State::shut_down || failure_) return;
    if (sealed_ && sealed_->has_unsent()) return; // what is sealed cannot be taken back
    if (!sender_.terminate(fault, placement_.headers_to_quote())) return;
    // The Terminate gets one try. A peer that does not read gets a reset instead.
    const std::ptrdiff_t sent = send(std::span(context_.parts).first(sender_.gather(context_.parts)));
    if (sent > 0) sender_.consume(static_cast<std::size_t>(sent));
    resets_on_close_ = !sender_.is_drained();
    state_ = std::max(state_, State::shut_down);
} catch (const std::bad_alloc&) {
    // The peer gets a reset.
}

void TcpLink::end(const Error& error) {
    state_ = State::ended;
    initiator_.reset();
    if (watcher_) watcher_->watch(0);
    events().on_end(error);
}

} // namespace uvrdma::detail::iwarp
