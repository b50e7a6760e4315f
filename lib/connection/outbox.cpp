#include "connection/outbox.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

// Below this, copying is cheaper than a registration and a round trip.
constexpr std::size_t min_offer = 64 * kibibyte;
constexpr std::size_t max_offer = mebibyte;
constexpr std::size_t max_offered_bytes = 8 * mebibyte;

} // namespace

void Outbox::start(Link& link, bool streams) {
    link_ = &link;
    streams_ = streams;
}

void Outbox::pump_waiting(std::uint64_t writes_posted) {
    while (Operation* operation = waiting_.front()) {
        if (operation->kind == Operation::Kind::flush) {
            framer_.seal();
        } else {
            if (operation->writes_before > writes_posted) return;
            if (operation->next) framer_.expect_more(true);
            const bool small = operation->bytes.size() <= framer_.max_body();
            if (!(small ? pack(operation->bytes) : send_in_pieces(*operation))) return;
        }
        sent_.push(waiting_.pop());
    }
}

bool Outbox::send_in_pieces(Operation& message) {
    const std::size_t size = message.bytes.size();
    if (!message.begun) {
        std::byte* body = framer_.append_data(RecordType::begin, begin_size);
        if (!body) return false;
        store<std::uint64_t>(body, size);
        message.begun = true;
        stream_until_ = streams_ ? size : 0;
        // The receiver then has the buffer ready when the first fragment comes, and need not copy it.
        if (streams_ && size > framer_.frame_size()) framer_.seal();
    }
    while (message.posted < size) {
        const Bytes rest = message.bytes.subspan(message.posted);
        if (message.posted >= stream_until_ && rest.size() >= min_offer) {
            const Bytes piece = rest.first(std::min(rest.size(), max_offer));
            const OfferResult result = offer(message, piece);
            if (result == OfferResult::must_wait) return false;
            if (result == OfferResult::made) continue;
            stream_until_ = message.posted + piece.size();
        }
        const std::size_t sent = framer_.append_fragment(rest, message);
        if (sent == 0) return false;
        message.posted += sent;
    }
    count(message.bytes);
    return true;
}

Outbox::OfferResult Outbox::offer(Operation& message, Bytes piece) {
    if (offered_bytes_ >= max_offered_bytes || !framer_.has_room_for_data(offer_size)) return OfferResult::must_wait;

    auto open = std::make_unique<OpenOffer>();
    constexpr Rights readable{.remote_read = true};
    auto keys = link_->facts().pins_memory ? memory_.find(piece, *link_, readable) : std::nullopt;
    if (!keys) {
        open->registration = link_->domain().register_memory(piece, readable, Need::optional);
        // Our own offers come back when this peer reads, which the message has to wait for in any case.
        if (!open->registration) return registered_bytes_ > 0 ? OfferResult::must_wait : OfferResult::impossible;
        keys = {open->registration->address, open->registration->rkey, open->registration->lkey};
        registered_bytes_ += piece.size();
    }
    Offer{keys->address, keys->rkey, static_cast<std::uint32_t>(piece.size())}.encode(
        framer_.append_data(RecordType::offer, offer_size));
    open->message = &message;
    open->size = piece.size();
    offers_.push(std::move(open));
    offered_bytes_ += piece.size();
    message.posted += piece.size();
    ++message.pending;
    return OfferResult::made;
}

bool Outbox::on_taken(std::size_t count) {
    for (; count > 0 && !offers_.empty(); --count) {
        const auto taken = offers_.pop();
        --taken->message->pending;
        offered_bytes_ -= taken->size;
        if (taken->registration) registered_bytes_ -= taken->size;
    }
    return count == 0;
}

void Outbox::stop(OperationQueue& unfinished) {
    link_ = nullptr;
    offers_.clear();
    offered_bytes_ = registered_bytes_ = 0;
    unfinished.append(sent_);
    unfinished.append(waiting_);
}

} // namespace uvrdma::detail
