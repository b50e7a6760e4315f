#include "loop/random_bytes.hpp"
#include "loop/system_errors.hpp"
#include "transport/iwarp/tcp_link.hpp"

#include <algorithm>

namespace uvrdma::detail::iwarp {
namespace {

constexpr std::size_t min_segment_size = 128;
constexpr std::size_t max_work_size = std::size_t{1} << 31;
constexpr std::size_t max_remembered_responders = 1024;
// A listener that is short of room hangs up on a caller that has said nothing for twice as long.
constexpr std::chrono::milliseconds late_request_delay = stalled_handshake_age / 2;
constexpr int max_late_tries = 3;

void send_whole(Socket& socket, const MpaFrame& frame) {
    // A new socket always has room for this much, and siw needs it in one piece.
    const std::ptrdiff_t sent = socket.send(as_bytes(encode(frame)));
    if (sent < 0) throw system_error(static_cast<int>(-sent));
}

void remember_peer_to_peer_responder(Context& context, const Address& peer) {
    auto& responders = context.peer_to_peer_responders;
    if (responders.size() == max_remembered_responders) responders.clear();
    responders.insert(peer.to_string());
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
    : Pollable(context.loop), context_(context), events_(events), sender_(events),
      placement_(events, sender_, context.stags), deframer_(placement_),
      is_plain_(settings.options.protocol == Protocol::plain) {
    facts_.peer = peer;
    facts_.serial = stream;
    facts_.max_transfer = max_work_size;
    facts_.max_head = max_work_size;
    facts_.has_atomics = true;
    facts_.reads_need_remote_write = true;
    placement_.settings.receive_size = settings.receives.size;
    placement_.settings.stream = facts_.serial;
    sender_.settings.sink_stag = random_number<std::uint32_t>() | KeyTable::lowest_key;
}

LinkPtr TcpLink::connect(Context& context, const Address& peer, const std::optional<Address>& source,
                         const LinkSettings& settings, LinkEvents& events) {
    auto* link = new TcpLink(context, peer, KeyTable::new_serial(), settings, events);
    LinkPtr owner(link);
    link->facts_.may_move = true; // its own address is not known yet
    const Options& options = settings.options;
    const bool needs_peer_to_peer = context.peer_to_peer_responders.contains(peer.to_string());
    const MpaFrame request = make_request(2, settings.asks_for_crc, options.peer_to_peer || needs_peer_to_peer, {});
    link->attempt_ = std::make_unique<ConnectAttempt>(ConnectAttempt{source, options.traffic_class, request, {}});
    link->attempt_->is_isolated = settings.is_isolated;
    if (settings.make_private_data) {
        link->request(settings.make_private_data(link->facts_));
    } else {
        events.on_ready_to_request();
    }
    return owner;
}

void TcpLink::request(std::string private_data) {
    attempt_->request.private_data = std::move(private_data);
    start_connecting();
}

LinkPtr TcpLink::accept(Context& context, Socket& socket, const Address& peer, std::uint64_t stream,
                        const MpaFrame& request, const LinkSettings& settings, LinkEvents& events) {
    auto* link = new TcpLink(context, peer, stream, settings, events);
    LinkPtr owner(link);
    link->facts_.local = socket.local_address();
    link->facts_.may_move = is_on_one_host(link->facts_.local, peer);
    const MpaFrame reply =
        make_reply(request, settings.asks_for_crc, as_bytes(settings.make_private_data(link->facts_)));
    const Agreement agreed = responders_agreement(reply);
    link->prepare_socket(socket, settings.options.traffic_class);
    send_whole(socket, reply);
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

void TcpLink::prepare_socket(Socket& socket, std::optional<std::uint8_t> traffic_class) {
    socket.tune(context_.keep_alive_timeout);
    if (traffic_class) socket.set_traffic_class(facts_.peer.family(), *traffic_class);
    watcher_ = std::make_unique<Watcher>(context_.loop, socket.descriptor(),
                                         [this](int status, int events) { on_ready(status, events); });
}

void TcpLink::start_connecting() {
    watcher_.reset();
    socket_ = Socket::open(facts_.peer.family());
    prepare_socket(socket_, attempt_->traffic_class);
    if (attempt_->source) socket_.bind(*attempt_->source);
    socket_.start_connecting(facts_.peer);
    attempt_->began = context_.loop.now();
    state_ = State::connecting;
    watcher_->watch(UV_WRITABLE);
}

void TcpLink::send_request() {
    attempt_->was_late = context_.loop.now() - attempt_->began >= late_request_delay;
    const int error = socket_.take_error();
    const bool has_hung_up = error == ECONNRESET || error == EPIPE;
    if (has_hung_up && reconnect_if_request_was_late()) return;
    if (error != 0) throw system_error(error);
    facts_.local = socket_.local_address();
    send_whole(socket_, attempt_->request);
    state_ = State::awaiting_reply;
    watcher_->watch(UV_READABLE);
}

void TcpLink::read_reply() {
    const MutableBytes room = MutableBytes(context_.scratch).first(mpa_header_size + max_mpa_private_data);
    const std::ptrdiff_t size = socket_.receive({}, room);
    if (size == -EAGAIN) return;
    if (size <= 0) {
        reconnect_after_hang_up(size == -ECONNRESET);
        return;
    }
    attempt_->reply += as_string(room.first(static_cast<std::size_t>(size)));
    Bytes rest = as_bytes(attempt_->reply);
    const auto reply = take_mpa_frame(MpaFrame::Kind::reply, rest);
    if (!reply) return;
    on_reply(*reply);
    if (state_ == State::open) deframer_.feed(rest);
    attempt_.reset();
}

/// A hang-up on a request that came late says nothing of what the responder speaks, so the same one is sent again.
/// Returns whether a new try has begun.
bool TcpLink::reconnect_if_request_was_late() {
    if (!attempt_->was_late || !attempt_->reply.empty() || attempt_->late_tries == max_late_tries) return false;
    ++attempt_->late_tries;
    start_connecting();
    return true;
}

// A responder of revision 1 hangs up on revision 2 (RFC 6581 section 10). Some adapters reset a request of
// revision 2 unless it is in peer-to-peer mode, which is worth a try: revision 1 allows only one read at a time.
void TcpLink::reconnect_after_hang_up(bool was_reset) {
    if (reconnect_if_request_was_late()) return;
    const MpaFrame& last = attempt_->request;
    if (!attempt_->reply.empty() || !last.enhancement) {
        throw Error(std::errc::connection_reset, "the peer hung up without an iWARP reply: it is another kind of "
                                                 "server, or an adapter that speaks only an MPA revision of its own");
    }
    context_.peer_to_peer_responders.erase(facts_.peer.to_string());
    attempt_->tries_peer_to_peer = was_reset && !last.enhancement->peer_to_peer;
    const std::uint8_t revision = attempt_->tries_peer_to_peer ? 2 : 1;
    attempt_->request = make_request(revision, last.crc, attempt_->tries_peer_to_peer, as_bytes(last.private_data));
    start_connecting();
}

void TcpLink::on_reply(const MpaFrame& reply) {
    if (attempt_->tries_peer_to_peer) remember_peer_to_peer_responder(context_, facts_.peer);
    if (reply.rejected || attempt_->is_isolated) {
        state_ = State::ended; // whatever follows the reply is never read
        watcher_->watch(0);
        if (reply.rejected) {
            events_.on_rejected(as_bytes(reply.private_data));
        } else {
            events_.on_established(as_bytes(reply.private_data));
        }
        return;
    }
    // A reply that cannot be agreed to is answered with a Terminate, which needs this setting already.
    sender_.settings.crc = reply.crc || attempt_->request.crc;
    const Agreement agreed = initiators_agreement(attempt_->request, reply);
    start_stream(agreed);
    nudger_.expect_deaf_peer();
    if (agreed.ready != ReadySignal::none) sender_.post_signal(work_for(agreed.ready));
    events_.on_established(as_bytes(reply.private_data));
    if (attempt_->request.revision == 1 && facts_.max_reads == 1) {
        events_.on_trouble({std::errc::not_supported, "connection with " + facts_.peer.to_string() +
                                                          ": the peer hung up on MPA revision 2, and revision 1 "
                                                          "allows only one read at a time"});
    }
}

void TcpLink::start_stream(const Agreement& agreed) {
    facts_.max_reads = agreed.ord;
    sender_.settings.ord = agreed.ord;
    has_negotiated_reads_ = agreed.is_negotiated;
    sender_.settings.crc = agreed.crc;
    deframer_.checks_crc = agreed.crc;
    placement_.settings.ird = agreed.ird;
    // RFC 5044 section 4.5: an adapter does best with FPDUs that fit one TCP segment.
    const std::size_t tcp_segment = std::max(round_down_to_words(socket_.max_segment_size()), 2 * min_segment_size);
    sender_.settings.segment_size = std::min(tcp_segment - length_size - crc_size, max_segment_size);
    state_ = State::open;
    watcher_->watch(UV_READABLE);
}

void TcpLink::note_framed_peer(bool has_device) {
    facts_.has_atomics = !has_device; // few iWARP devices have them, and the others would end the connection
    if (has_device) {
        fences_.await_first_frame();
        return;
    }
    nudger_.stop();
    sender_.settings.segment_size = max_segment_size;
    if (!has_negotiated_reads_) {
        // uvrdma's software transport serves this many, even if a failed first try has made it speak revision 1.
        sender_.settings.ord = max_read_depth;
        facts_.max_reads = max_read_depth;
    }
}

} // namespace uvrdma::detail::iwarp
