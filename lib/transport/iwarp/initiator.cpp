#include "transport/iwarp/initiator.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"

namespace uvrdma::detail::iwarp {
namespace {

constexpr std::size_t max_remembered_responders = 1024;
// A listener that is short of room hangs up on a caller that has said nothing for twice as long.
constexpr std::chrono::milliseconds late_request_delay = stalled_handshake_age / 2;
constexpr int max_late_tries = 3;
// Linux's siw loses its listener for good if a caller hangs up before siw has accepted it.
constexpr std::chrono::milliseconds time_to_accept{250};

void remember_peer_to_peer_responder(Context& context, const Address& peer) {
    auto& responders = context.peer_to_peer_responders;
    if (responders.size() == max_remembered_responders) responders.clear();
    responders.insert(peer.to_string());
}

} // namespace

void send_mpa_frame(Socket& socket, const MpaFrame& frame) {
    const std::ptrdiff_t sent = socket.send(as_bytes(encode(frame)));
    if (sent < 0) throw system_error(static_cast<int>(-sent));
}

Initiator::Initiator(Context& context, const Address& peer, const std::optional<Address>& source,
                     const LinkSettings& settings, Prepare prepare, MakeData make_data)
    : context_(context), peer_(peer), source_(source), prepare_(std::move(prepare)), make_data_(std::move(make_data)) {
    const bool needs_peer_to_peer = context.peer_to_peer_responders.contains(peer.to_string());
    request_ = make_request(2, settings.asks_for_crc, settings.options.peer_to_peer || needs_peer_to_peer, {});
}

Initiator::~Initiator() {
    if (socket_) socket_.reset_on_close();
}

void Initiator::await_reply_on(Socket socket) {
    may_reconnect_ = false;
    has_sent_request_ = true;
    socket_ = std::move(socket);
    watcher_ = prepare_(socket_);
    watcher_->watch(UV_READABLE);
}

std::optional<Initiator::Opened> Initiator::advance() {
    if (has_sent_request_) return read_reply();
    send_request();
    return std::nullopt;
}

void Initiator::give_up() noexcept {
    if (!socket_) return;
    watcher_.reset();
    socket_.reset_on_close();
    // Without memory for the timer, the socket closes at once.
    failure_of([this] { context_.loop.keep_for(time_to_accept, [kept = std::move(socket_)] {}); });
}

void Initiator::start_connecting() {
    has_sent_request_ = false;
    watcher_.reset();
    socket_ = Socket::open(peer_.family());
    watcher_ = prepare_(socket_);
    if (source_) socket_.bind(*source_);
    socket_.start_connecting(peer_);
    began_ = context_.loop.now();
    watcher_->watch(UV_WRITABLE);
}

void Initiator::send_request() {
    was_late_ = context_.loop.now() - began_ >= late_request_delay;
    const int error = socket_.take_error();
    const bool has_hung_up = error == ECONNRESET || error == EPIPE;
    if (has_hung_up && reconnect_if_request_was_late()) return;
    if (error != 0) throw system_error(error);
    const Address local = socket_.local_address();
    // If the kernel gives a socket the very port that it calls, TCP connects it to itself.
    if (calls_itself(local, peer_)) throw system_error(ECONNREFUSED);
    request_.private_data = make_data_(local);
    send_mpa_frame(socket_, request_);
    has_sent_request_ = true;
    watcher_->watch(UV_READABLE);
}

std::optional<Initiator::Opened> Initiator::read_reply() {
    const MutableBytes room = MutableBytes(context_.scratch).first(mpa_header_size + max_mpa_private_data);
    const std::ptrdiff_t size = socket_.receive({}, room);
    if (size == -EAGAIN) return std::nullopt;
    if (size <= 0) {
        reconnect_after_hang_up(size == -ECONNRESET);
        return std::nullopt;
    }
    received_ += as_string(room.first(static_cast<std::size_t>(size)));
    Bytes rest = as_bytes(received_);
    std::optional<MpaFrame> reply = take_mpa_frame(MpaFrame::Kind::reply, rest);
    if (!reply) return std::nullopt;
    if (tries_peer_to_peer_) remember_peer_to_peer_responder(context_, peer_);
    return Opened{std::move(socket_), std::move(watcher_), std::move(request_), std::move(*reply), as_string(rest)};
}

/// A hang-up on a request that came late says nothing of what the responder speaks, so the same one is sent again.
/// Returns whether a new try has begun.
bool Initiator::reconnect_if_request_was_late() {
    if (!was_late_ || !received_.empty() || late_tries_ == max_late_tries) return false;
    ++late_tries_;
    start_connecting();
    return true;
}

// A responder of revision 1 hangs up on revision 2 (RFC 6581 section 10). Some adapters reset a request of
// revision 2 unless it is in peer-to-peer mode, which is worth a try: revision 1 allows only one read at a time.
void Initiator::reconnect_after_hang_up(bool was_reset) {
    if (!may_reconnect_) throw disconnected_in_handshake_error();
    if (reconnect_if_request_was_late()) return;
    if (!received_.empty() || !request_.enhancement) {
        throw Error(std::errc::connection_reset, "the peer hung up without an iWARP reply: it is another kind of "
                                                 "server, or an adapter that speaks only an MPA revision of its own");
    }
    context_.peer_to_peer_responders.erase(peer_.to_string());
    tries_peer_to_peer_ = was_reset && !request_.enhancement->peer_to_peer;
    const std::uint8_t revision = tries_peer_to_peer_ ? 2 : 1;
    request_ = make_request(revision, request_.crc, tries_peer_to_peer_, {});
    start_connecting();
}

} // namespace uvrdma::detail::iwarp
