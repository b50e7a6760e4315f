#include "endpoint/framed/outbox.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

// Below this, copying is cheaper than a registration and a round trip.
constexpr std::size_t min_offer = 64 * kibibyte;
constexpr std::size_t max_offer = mebibyte;
constexpr std::size_t max_offered_bytes = 8 * mebibyte;

} // namespace

void Outbox::start(Link& link, bool may_offer) {
    link_ = &link;
    may_offer_ = may_offer;
}

void Outbox::post_waiting(std::uint64_t writes_posted) {
    while (Operation* operation = waiting_.front()) {
        if (operation->kind == Operation::Kind::flush) {
            framer_.post_open_frame();
        } else {
            if (operation->writes_before > writes_posted) return;
            if (operation->next) framer_.expect_more(true);
            if (!send_parts(*operation)) return;
        }
        sent_.push(waiting_.pop());
    }
}

// Parts are cut only as they go out, so a write to a peer that takes tiny messages needs no memory for them.
bool Outbox::send_parts(Operation& message) {
    do {
        if (!message.has_begun) {
            const Bytes rest = message.bytes.subspan(message.posted);
            part_ = rest.first(std::min(rest.size(), message.max_part));
            part_end_ = message.posted + part_.size();
            if (part_.size() < rest.size()) framer_.expect_more(true);
        }
        const bool is_small = part_.size() <= framer_.max_body();
        const bool is_sent = is_small ? pack(part_) : send_in_pieces(message);
        if (!is_sent) return false;
        message.posted = part_end_;
        message.has_begun = false;
    } while (message.posted < message.bytes.size());
    return true;
}

bool Outbox::send_in_pieces(Operation& message) {
    if (!message.has_begun) {
        std::byte* body = framer_.append_data(RecordType::begin, begin_size);
        if (!body) return false;
        store<std::uint64_t>(body, part_.size());
        message.has_begun = true;
        no_offer_before_ = may_offer_ ? 0 : part_end_;
        // The receiver then has the buffer ready when the first fragment comes, and need not copy it.
        if (!may_offer_ && part_.size() > framer_.frame_size()) framer_.post_open_frame();
    }
    while (message.posted < part_end_) {
        const Bytes rest = message.bytes.subspan(message.posted, part_end_ - message.posted);
        if (message.posted >= no_offer_before_ && rest.size() >= min_offer) {
            const Bytes piece = rest.first(std::min(rest.size(), max_offer));
            const OfferResult result = try_offer(message, piece);
            if (result == OfferResult::must_wait) return false;
            if (result == OfferResult::made) continue;
            no_offer_before_ = message.posted + piece.size();
        }
        const std::size_t sent = framer_.append_fragment(rest, message);
        if (sent == 0) return false;
        message.posted += sent;
    }
    count_sent(counters_, part_);
    return true;
}

Outbox::OfferResult Outbox::try_offer(Operation& message, Bytes piece) {
    if (offered_bytes_ >= max_offered_bytes || !framer_.has_room_for_data(offer_size)) return OfferResult::must_wait;

    auto open = std::make_unique<OpenOffer>();
    constexpr Rights readable{.remote_read = true};
    KnownMemory::Found found;
    if (link_->facts().pins_memory) found = memory_.find(piece, link_->domain(), readable);
    if (!found.registration) {
        open->own_registration = link_->domain().register_memory(piece, readable, Need::optional);
        // Earlier offers free their locked memory when this peer reads them, and the message has to wait for that in
        // any case.
        if (!open->own_registration) return registered_bytes_ > 0 ? OfferResult::must_wait : OfferResult::impossible;
        found.address = open->own_registration->address;
        registered_bytes_ += piece.size();
    }
    const std::uint32_t rkey = found.registration ? found.registration->rkey : open->own_registration->rkey;
    const Offer announcement{found.address, rkey, static_cast<std::uint32_t>(piece.size())};
    announcement.encode(framer_.append_data(RecordType::offer, offer_size));
    open->shared_registration = std::move(found.registration);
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
        if (taken->own_registration) registered_bytes_ -= taken->size;
    }
    return count == 0;
}

void Outbox::stop(OperationQueue& unfinished) {
    link_ = nullptr;
    offers_.clear();
    offered_bytes_ = 0;
    registered_bytes_ = 0;
    unfinished.append(sent_);
    unfinished.append(waiting_);
}

} // namespace uvrdma::detail
