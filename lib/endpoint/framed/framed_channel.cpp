#include "endpoint/framed/framed_channel.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {

using namespace protocol;

FramedChannel::FramedChannel(Parts parts)
    : transfers_(parts.transfers), inbox_(parts.inbox), outbox_(framer_, transfers_, parts.traffic),
      growth_(parts.loop, parts.budget, framer_, std::move(parts.wake)) {
    inbox_.set_limits(framer_.credits.own_window, parts.options.max_message_size);
}

void FramedChannel::start(Link& link, const Terms& terms) {
    const Hello& peer = terms.peers_hello;
    const LinkFacts& facts = link.facts();
    link_ = &link;
    framer_.credits.own_receives = Grants(terms.frame_queues.receives);
    framer_.credits.own_window = Grants(min_window);
    framer_.start(link, peer);
    growth_.start(link, terms.frame_queues, peer.refunds_credit);
    // Without a device on either side, fragments cost no copy, and an offer would only add a round trip.
    outbox_.start(link, facts.has_device || !peer.lacks_device);

    // The client's first frame lets the server speak, and the client's link may wait for the server's.
    framer_.request_frame();
    if (facts.landmark) {
        const Offer one_byte{facts.landmark->address, facts.landmark->rkey, 1};
        one_byte.encode(framer_.append(RecordType::landmark, offer_size));
    }
}

void FramedChannel::add(OperationPtr operation) {
    if (operation->kind == Operation::Kind::send || operation->kind == Operation::Kind::flush) {
        outbox_.add(std::move(operation));
    } else {
        transfers_.add(std::move(operation));
    }
}

void FramedChannel::post_waiting(Link& link) {
    report_taken_offers();
    transfers_.post_waiting(link);
    outbox_.post_waiting();
    framer_.finish_turn();
}

void FramedChannel::report_taken_offers() {
    if (inbox_.offers_taken() == 0) return;
    if (std::byte* body = framer_.append(RecordType::taken, taken_size)) {
        store<std::uint32_t>(body, inbox_.offers_taken());
        inbox_.clear_offers_taken();
    }
}

void FramedChannel::refuse_frame(const char* what_the_peer_did) {
    throw protocol_error(what_the_peer_did);
}

void FramedChannel::receive_records(Bytes records) {
    ThreadCache& cache = own_cache();
    while (!records.empty()) {
        const std::optional<Record> record = take_record(records);
        if (!record) refuse_frame("sent a record that is cut short");
        if (!try_add_message(*record, cache)) receive_record(record->type, record->body);
    }
}

void FramedChannel::apply_flags(std::uint16_t flags, bool has_records) {
    growth_.on_flags(flags);
    if (!has_records) return;
    if ((flags & FrameHeader::reserved) != 0) throw protocol_error("put records in a reserved frame");
    if ((flags & FrameHeader::retires) != 0) {
        throw protocol_error("put records in a frame that retires a receive");
    }
}

void FramedChannel::receive_record(RecordType type, Bytes body) {
    switch (type) {
    case RecordType::message:
    case RecordType::begin:
    case RecordType::fragment:
    case RecordType::offer:
        if (has_peer_closed_) throw protocol_error("sent a message after its close");
        inbox_.add({type, body});
        break;
    case RecordType::taken: receive_taken(body); break;
    case RecordType::close:
        if (!inbox_.is_between_messages()) throw protocol_error("closed inside a message");
        has_peer_closed_ = true;
        break;
    case RecordType::landmark: receive_landmark(body); break;
    case RecordType::recall:
        if (!body.empty()) throw protocol_error("sent a malformed recall");
        framer_.request_refund();
        break;
    case RecordType::refund: receive_refund(body); break;
    default:
        if (type >= RecordType::first_ignorable) break;
        throw protocol_error("sent a record of unknown type " + std::to_string(static_cast<int>(type)));
    }
}

void FramedChannel::receive_taken(Bytes body) {
    if (body.size() != taken_size || !outbox_.on_taken(load<std::uint32_t>(body.data()))) {
        throw protocol_error("took what was not offered");
    }
}

void FramedChannel::receive_landmark(Bytes body) {
    if (body.size() != offer_size) throw protocol_error("sent a malformed landmark");
    const Offer offer = Offer::decode(body.data());
    link_->note_first_frame(Landmark{offer.address, offer.rkey});
}

void FramedChannel::receive_refund(Bytes body) {
    if (body.size() != refund_size) throw protocol_error("sent a malformed refund");
    const auto amount = load<std::uint32_t>(body.data());
    if (!growth_.on_refund(amount)) throw protocol_error("refunded more than it could spare");
}

MutableBytes FramedChannel::direct_target(Bytes start, std::size_t size) {
    if (start.size() < first_body_offset) return {};
    const auto record = RecordHeader::decode(start.data() + frame_header_size);
    const bool is_one_fragment = record.type == RecordType::fragment && record.size == size - first_body_offset;
    return is_one_fragment ? inbox_.direct_target(record.size) : MutableBytes();
}

void FramedChannel::on_fetched(std::size_t size) {
    inbox_.on_fetched();
    growth_.on_fetched(size);
}

void FramedChannel::update_credit(bool is_closing) {
    growth_.grow_as_requested();
    if (is_closing) framer_.cancel_recalls();
}

bool FramedChannel::try_send_close() {
    return !may_close_cleanly_ || framer_.append(RecordType::close, 0) != nullptr;
}

bool FramedChannel::try_confirm_close() {
    if (may_close_cleanly_ && !has_peer_closed_) return false;
    // Disconnecting could destroy the last frames on their way, so a fence shows first that they have arrived.
    framer_.post_open_frame();
    transfers_.add(std::make_unique<Operation>(Operation::Kind::fence));
    return true;
}

bool FramedChannel::is_clean_end(const Error& link_error) const {
    // After the peer's close, this side has all of its messages, and it wants no more.
    return has_peer_closed_ && link_error != std::errc::protocol_error;
}

void FramedChannel::stop(OperationQueue& unfinished) {
    framer_.stop();
    outbox_.stop(unfinished);
    growth_.stop();
}

bool FramedChannel::is_idle() const {
    return !has_peer_closed_ && outbox_.is_idle() && framer_.is_idle() && inbox_.offers_taken() == 0;
}

void FramedChannel::add_to_counters(Counters& counters) const {
    counters.credit_stalls += framer_.credits.receives.stalls() + framer_.credits.window.stalls() + outbox_.stalls();
}

} // namespace uvrdma::detail
