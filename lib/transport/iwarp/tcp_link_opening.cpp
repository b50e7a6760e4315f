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

WorkKind work_for(ReadySignal signal) {
    return signal == ReadySignal::write  ? WorkKind::write
           : signal == ReadySignal::read ? WorkKind::read
                                         : WorkKind::send;
}

} // namespace

TcpLink::TcpLink(Context& context, const Address& peer, const LinkSettings& settings, LinkEvents& events)
    : Pollable(context.loop), context_(context), events_(events), sender_(events),
      placement_(events, sender_, context.stags), deframer_(placement_),
      is_plain_(settings.options.protocol == Protocol::plain) {
    facts_.peer = peer;
    facts_.serial = context.stags.new_stream();
    facts_.max_transfer = facts_.max_head = max_work_size;
    facts_.has_atomics = true;
    facts_.reads_need_remote_write = true;
    facts_.devices_name_landmarks = true;
    facts_.peer_may_overlook_start = true;
    placement_.settings.receive_size = settings.receives.size;
    placement_.settings.stream = facts_.serial;
    sender_.settings.sink_stag = context.stags.random() | 0x100;
}

LinkPtr TcpLink::connect(Context& context, const Address& peer, const std::optional<Address>& source,
                         const LinkSettings& settings, LinkEvents& events) {
    auto* link = new TcpLink(context, peer, settings, events);
    LinkPtr owner(link);
    const Options& options = settings.options;
    const bool needs_peer_to_peer = context.peer_to_peer_responders.contains(peer.to_string());
    const MpaFrame request = make_request(2, options.crc, options.peer_to_peer || needs_peer_to_peer,
                                          as_bytes(settings.make_private_data(link->facts_)));
    link->dial_ = std::make_unique<Dial>(Dial{source, options.traffic_class, request, {}});
    link->dial();
    return owner;
}

LinkPtr TcpLink::accept(Context& context, Socket& socket, const Address& peer, const MpaFrame& request,
                        const LinkSettings& settings, LinkEvents& events) {
    auto* link = new TcpLink(context, peer, settings, events);
    LinkPtr owner(link);
    const MpaFrame reply =
        make_reply(request, settings.options.crc, as_bytes(settings.make_private_data(link->facts_)));
    const Agreement agreed = responders_agreement(reply);
    link->prepare(socket, settings.options.traffic_class);
    send_whole(socket, reply);
    link->socket_ = std::move(socket);
    link->start_stream(agreed);
    link->placement_.settings.awaited = agreed.ready;
    if (agreed.ready == ReadySignal::none) {
        link->facts_.must_hear_first = true;
        link->state_ = State::accepted;
        context.loop.poll_again(*link);
    }
    return owner;
}

void TcpLink::prepare(Socket& socket, std::optional<std::uint8_t> traffic_class) {
    socket.tune(context_.keep_alive_timeout);
    if (traffic_class) socket.set_traffic_class(facts_.peer.family(), *traffic_class);
    watcher_ = std::make_unique<Watcher>(context_.loop, socket.descriptor(),
                                         [this](int status, int events) { on_ready(status, events); });
}

void TcpLink::dial() {
    watcher_.reset();
    socket_ = Socket::open(facts_.peer.family());
    prepare(socket_, dial_->traffic_class);
    if (dial_->source) socket_.bind(*dial_->source);
    socket_.start_connecting(facts_.peer);
    dial_->began = context_.loop.now();
    state_ = State::dialing;
    watcher_->watch(UV_WRITABLE);
}

void TcpLink::send_request() {
    dial_->was_late = context_.loop.now() - dial_->began >= late_request_delay;
    const int error = socket_.take_error();
    if ((error == ECONNRESET || error == EPIPE) && dials_again_after_delay()) return;
    if (error != 0) throw system_error(error);
    send_whole(socket_, dial_->request);
    state_ = State::awaiting_reply;
    watcher_->watch(UV_READABLE);
}

void TcpLink::read_reply() {
    const MutableBytes room = MutableBytes(context_.scratch).first(mpa_header_size + max_mpa_private_data);
    const std::ptrdiff_t size = socket_.receive({}, room);
    if (size == -EAGAIN) return;
    if (size <= 0) return dial_again(size == -ECONNRESET);
    dial_->reply += as_string(room.first(static_cast<std::size_t>(size)));
    Bytes rest = as_bytes(dial_->reply);
    const auto reply = take_mpa_frame(MpaFrame::Kind::reply, rest);
    if (!reply) return;
    on_reply(*reply);
    if (state_ == State::open) deframer_.feed(rest);
    dial_.reset();
}

/// A hang-up on a request that came late says nothing of what the responder speaks, so the same one is sent again.
bool TcpLink::dials_again_after_delay() {
    if (!dial_->was_late || !dial_->reply.empty() || dial_->late_tries == max_late_tries) return false;
    ++dial_->late_tries;
    dial();
    return true;
}

// A responder of revision 1 hangs up on revision 2 (RFC 6581 section 10). Some adapters reset a request of
// revision 2 unless it is in peer-to-peer mode, which is worth a try: revision 1 allows only one read at a time.
void TcpLink::dial_again(bool was_reset) {
    if (dials_again_after_delay()) return;
    const MpaFrame& last = dial_->request;
    if (!dial_->reply.empty() || !last.enhancement) {
        throw Error(std::errc::connection_reset, "the peer hung up without an iWARP reply: it is another kind of "
                                                 "server, or an adapter that speaks only an MPA revision of its own");
    }
    context_.peer_to_peer_responders.erase(facts_.peer.to_string());
    dial_->tries_peer_to_peer = was_reset && !last.enhancement->peer_to_peer;
    const std::uint8_t revision = dial_->tries_peer_to_peer ? 2 : 1;
    dial_->request = make_request(revision, last.crc, dial_->tries_peer_to_peer, as_bytes(last.private_data));
    dial();
}

void TcpLink::on_reply(const MpaFrame& reply) {
    if (dial_->tries_peer_to_peer) {
        auto& responders = context_.peer_to_peer_responders;
        if (responders.size() == max_remembered_responders) responders.clear();
        responders.insert(facts_.peer.to_string());
    }
    if (reply.rejected) {
        state_ = State::ended;
        watcher_->watch(0);
        return events_.on_rejected(as_bytes(reply.private_data));
    }
    sender_.settings.crc = reply.crc || dial_->request.crc; // for a Terminate
    const Agreement agreed = initiators_agreement(dial_->request, reply);
    start_stream(agreed);
    if (agreed.ready != ReadySignal::none) sender_.post_signal(work_for(agreed.ready));
    events_.on_established(as_bytes(reply.private_data));
    if (dial_->request.revision == 1 && facts_.max_reads == 1) {
        events_.on_trouble({std::errc::not_supported, "connection with " + facts_.peer.to_string() +
                                                          ": the peer hung up on MPA revision 2, and revision 1 "
                                                          "allows only one read at a time"});
    }
}

void TcpLink::start_stream(const Agreement& agreed) {
    facts_.local = socket_.local_address();
    facts_.max_reads = sender_.settings.ord = agreed.ord;
    has_negotiated_reads_ = agreed.is_negotiated;
    deframer_.checks_crc = sender_.settings.crc = agreed.crc;
    placement_.settings.ird = agreed.ird;
    // RFC 5044 section 4.5: an adapter does best with FPDUs that fit one TCP segment.
    const std::size_t tcp_segment = std::max(socket_.max_segment_size() & ~std::size_t{3}, 2 * min_segment_size);
    sender_.settings.segment_size = std::min(tcp_segment - length_size - crc_size, max_segment_size);
    state_ = State::open;
    watcher_->watch(UV_READABLE);
}

void TcpLink::note_framed_peer(bool has_device) {
    facts_.has_atomics = !has_device; // few iWARP devices have them, and the others would end the connection
    if (has_device) return;
    sender_.settings.segment_size = max_segment_size;
    if (!has_negotiated_reads_) {
        // Our own kind serves this many, whichever revision a mishap has made it speak.
        sender_.settings.ord = max_read_depth;
        facts_.max_reads = max_read_depth;
    }
}

} // namespace uvrdma::detail::iwarp
