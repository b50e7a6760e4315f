#include "iwarp/tcp_link.hpp"
#include "support/errors.hpp"

#include <algorithm>

namespace uvrdma::detail::iwarp {
namespace {

constexpr std::size_t min_segment_size = 128;
constexpr std::size_t max_work_size = std::size_t{1} << 31;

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
    : context_(context), events_(events), sender_(events), placement_(events, sender_, context.stags),
      deframer_(placement_) {
    facts_.peer = peer;
    facts_.serial = context.stags.new_stream();
    facts_.max_transfer = facts_.max_head = max_work_size;
    facts_.is_iwarp = facts_.has_atomics = true;
    placement_.settings.receive_size = settings.receives.size;
    placement_.settings.stream = facts_.serial;
    sender_.settings.sink_stag = context.stags.random() | 0x100;
}

LinkPtr TcpLink::connect(Context& context, const Address& peer, const std::optional<Address>& source,
                         const LinkSettings& settings, LinkEvents& events) {
    auto* link = new TcpLink(context, peer, settings, events);
    LinkPtr owner(link);
    const Options& options = settings.options;
    link->dial_ = std::make_unique<Dial>(Dial{
        source, options.traffic_class, make_request(2, options.crc, options.peer_to_peer, settings.private_data), {}});
    link->dial();
    return owner;
}

LinkPtr TcpLink::accept(Context& context, Socket& socket, const Address& peer, const MpaFrame& request,
                        const LinkSettings& settings, LinkEvents& events) {
    auto* link = new TcpLink(context, peer, settings, events);
    LinkPtr owner(link);
    const MpaFrame reply = make_reply(request, settings.options.crc, settings.private_data);
    const Agreement agreed = responders_agreement(reply);
    link->prepare(socket, settings.options.traffic_class);
    send_whole(socket, reply);
    link->socket_ = std::move(socket);
    link->start_stream(agreed);
    link->placement_.settings.awaited = agreed.ready;
    if (agreed.ready == ReadySignal::none) {
        link->facts_.must_hear_first = true;
        link->state_ = State::accepted;
        context.loop.revisit(*link);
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
    state_ = State::dialing;
    watcher_->watch(UV_WRITABLE);
}

void TcpLink::send_request() {
    if (const int error = socket_.take_error()) throw system_error(error);
    send_whole(socket_, dial_->request);
    state_ = State::awaiting_reply;
    watcher_->watch(UV_READABLE);
}

void TcpLink::read_reply() {
    const MutableBytes room = MutableBytes(context_.scratch).first(mpa_header_size + max_mpa_private_data);
    const std::ptrdiff_t size = socket_.receive({}, room);
    if (size == -EAGAIN) return;
    if (size <= 0) {
        // RFC 6581 section 10: this is how a responder of revision 1 answers revision 2.
        if (dial_->reply.empty() && dial_->request.revision == 2) {
            dial_->request = make_request(1, dial_->request.crc, false, as_bytes(dial_->request.private_data));
            return dial();
        }
        throw Error(std::errc::connection_reset, "the peer hung up without an iWARP reply");
    }
    dial_->reply += as_string(room.first(static_cast<std::size_t>(size)));
    Bytes rest = as_bytes(dial_->reply);
    const auto reply = take_mpa_frame(MpaFrame::Kind::reply, rest);
    if (!reply) return;
    on_reply(*reply);
    if (state_ == State::open) deframer_.feed(rest);
    dial_.reset();
}

void TcpLink::on_reply(const MpaFrame& reply) {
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
}

void TcpLink::start_stream(const Agreement& agreed) {
    facts_.local = socket_.local_address();
    facts_.max_reads = sender_.settings.ord = agreed.ord;
    deframer_.checks_crc = sender_.settings.crc = agreed.crc;
    placement_.settings.ird = agreed.ird;
    // RFC 5044 section 4.5: an adapter does best with FPDUs that fit one TCP segment.
    const std::size_t tcp_segment = std::max(socket_.max_segment_size() & ~std::size_t{3}, 2 * min_segment_size);
    sender_.settings.segment_size = std::min(tcp_segment - length_size - crc_size, max_segment_size);
    state_ = State::open;
    watcher_->watch(UV_READABLE);
}

void TcpLink::meet_framed_peer(bool is_software) {
    if (is_software) sender_.settings.segment_size = max_segment_size;
    facts_.has_atomics = is_software; // few iWARP devices have them, and the others would end the connection
}

} // namespace uvrdma::detail::iwarp
