#include "base/errors.hpp"
#include "endpoint/connection.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

constexpr std::size_t first_body_offset = frame_header_size + record_header_size;

// The plain protocol has no credits. A link that can leave its input unread does so at the first of these limits.
constexpr std::size_t long_plain_backlog = 1024;
constexpr std::size_t max_plain_backlog = 65'536;

} // namespace

bool Connection::on_receive(Bytes bytes, std::size_t placed) {
    if (!is_settled_ || placed != 0 || !try_receive_alone(bytes)) return receive_slowly(bytes, placed);
    wake_for_messages();
    return !paused_;
}

/// Takes a frame that has one message and no flag. Any other is left as it is.
inline bool Connection::try_receive_alone(Bytes frame) {
    if (frame.size() < first_body_offset || FrameHeader::decode(frame.data()).flags != 0) return false;
    const auto record = RecordHeader::decode(frame.data() + frame_header_size);
    const Bytes message = frame.subspan(first_body_offset);
    if (record.type != RecordType::message || record.size != message.size()) return false;
    if (!framer_.credits.own_receives.has_unused() || !inbox_.try_add_message(message)) return false;
    framer_.credits.apply_checked(FrameHeader::decode(frame.data()));
    return true;
}

[[gnu::noinline]] bool Connection::receive_slowly(Bytes bytes, std::size_t placed) {
    if (link_end_) return true;
    if (!heard_) {
        heard_ = true;
        may_post_ = stage_ < Stage::disconnecting;
        transfers_.set_awaiting_landmark(false);
    }
    wake();
    run_or_note_end([&] {
        if (is_framed()) {
            receive_frame(bytes, placed);
        } else {
            receive_plain(bytes);
        }
    });
    return inbox_.can_advance();
}

void Connection::receive_plain(Bytes message) {
    const bool held = paused_ || (!on_message_ && stage_ != Stage::opening);
    if (held && inbox_.plain_backlog() >= options_->receive_count) {
        throw Error(std::errc::no_buffer_space,
                    "the peer sent more than receive_count (" + std::to_string(options_->receive_count) +
                        ") messages while none were taken; the plain protocol cannot stop it");
    }
    if (inbox_.plain_backlog() >= std::max<std::size_t>(max_plain_backlog, options_->receive_count)) {
        throw Error(std::errc::no_buffer_space,
                    "the peer is " + std::to_string(inbox_.plain_backlog()) +
                        " messages ahead of the receiver; the plain protocol cannot stop it");
    }
    inbox_.add_plain(message);
}

bool Connection::is_backlogged() const {
    return inbox_.plain_backlog() >= long_plain_backlog && inbox_.can_advance();
}

void Connection::receive_frame(Bytes frame, std::size_t placed) {
    if (frame.size() < frame_header_size) throw protocol_error("sent a frame with no header");
    const FrameHeader header = FrameHeader::decode(frame.data());
    if (!framer_.credits.apply(header)) throw protocol_error("sent a frame without credit");
    if (header.flags != 0) sizer_.on_flags(header.flags);

    Bytes records = frame.subspan(frame_header_size);
    if ((header.flags & FrameHeader::reserved) != 0 && !records.empty()) {
        throw protocol_error("put records in a reserved frame");
    }
    if ((header.flags & FrameHeader::retires) != 0 && !records.empty()) {
        throw protocol_error("put records in a frame that retires a receive");
    }
    if (placed != 0) return inbox_.add_placed(placed);
    while (!records.empty()) {
        const auto record = take_record(records);
        if (!record) throw protocol_error("sent a record that is cut short");
        if (record->type < RecordType::message || record->type > RecordType::offer) {
            receive_control(*record);
        } else if (peer_closed_) {
            throw protocol_error("sent a message after its close");
        } else {
            inbox_.add(*record);
        }
    }
}

void Connection::receive_control(const Record& record) {
    if (record.type == RecordType::taken) {
        if (record.body.size() != taken_size || !outbox_.on_taken(load<std::uint32_t>(record.body.data()))) {
            throw protocol_error("took what was not offered");
        }
    } else if (record.type == RecordType::close) {
        if (!inbox_.is_between_messages()) throw protocol_error("closed inside a message");
        peer_closed_ = true;
    } else if (record.type == RecordType::landmark) {
        if (record.body.size() != offer_size) throw protocol_error("sent a malformed landmark");
        const Offer offer = Offer::decode(record.body.data());
        transfers_.peers_landmark = {offer.address, offer.rkey};
    } else if (record.type == RecordType::recall) {
        if (!record.body.empty()) throw protocol_error("sent a malformed recall");
        framer_.request_refund();
    } else if (record.type == RecordType::refund) {
        receive_refund(record.body);
    } else if (record.type < RecordType::first_ignorable) {
        throw protocol_error("sent a record of unknown type " + std::to_string(static_cast<int>(record.type)));
    }
}

void Connection::receive_refund(Bytes body) {
    if (body.size() != refund_size) throw protocol_error("sent a malformed refund");
    if (!sizer_.on_refund(load<std::uint32_t>(body.data()))) throw protocol_error("refunded more than it could spare");
}

MutableBytes Connection::direct_target(Bytes start, std::size_t size) {
    if (!is_framed() || link_end_ || start.size() < first_body_offset) return {};
    const auto record = RecordHeader::decode(start.data() + frame_header_size);
    const bool is_one_fragment = record.type == RecordType::fragment && record.size == size - first_body_offset;
    return is_one_fragment ? inbox_.direct_target(record.size) : MutableBytes();
}

} // namespace uvrdma::detail
