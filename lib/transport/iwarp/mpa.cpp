#include "transport/iwarp/mpa.hpp"

#include "base/errors.hpp"
#include "transport/iwarp/terminate.hpp"

#include <algorithm>
#include <array>

namespace uvrdma::detail::iwarp {
namespace {

constexpr std::size_t key_size = 16;
constexpr std::size_t flags_offset = 16;
constexpr std::size_t revision_offset = 17;
constexpr std::size_t data_size_offset = 18;
constexpr std::size_t enhancement_size = 4;

constexpr std::uint8_t flag_markers = 0x80;
constexpr std::uint8_t flag_crc = 0x40;
constexpr std::uint8_t flag_rejected = 0x20;
constexpr std::uint8_t flag_enhanced = 0x10;

constexpr std::uint16_t first_control_bit = 0x8000;
constexpr std::uint16_t second_control_bit = 0x4000;
constexpr std::uint16_t depth_mask = 0x3fff;
/// A depth with all its bits set leaves the matter to the applications.
constexpr std::uint16_t unnegotiated_depth = 0x3fff;

std::string_view key_of(MpaFrame::Kind kind) {
    return kind == MpaFrame::Kind::request ? "MPA ID Req Frame" : "MPA ID Rep Frame";
}

std::uint8_t flags_of(const MpaFrame& frame) {
    std::uint8_t flags = 0;
    if (frame.markers) flags |= flag_markers;
    if (frame.crc) flags |= flag_crc;
    if (frame.rejected) flags |= flag_rejected;
    if (frame.enhancement) flags |= flag_enhanced;
    return flags;
}

std::uint16_t control_word(std::uint16_t depth, bool first, bool second) {
    return static_cast<std::uint16_t>(depth | (first ? first_control_bit : 0) | (second ? second_control_bit : 0));
}

void encode_enhancement(const MpaFrame::Enhancement& enhancement, std::byte* at) {
    store<std::uint16_t>(at, control_word(enhancement.ird, enhancement.peer_to_peer, enhancement.ready_by_send));
    store<std::uint16_t>(at + 2, control_word(enhancement.ord, enhancement.ready_by_write, enhancement.ready_by_read));
}

MpaFrame::Enhancement decode_enhancement(const std::byte* at) {
    const auto ird = load<std::uint16_t>(at);
    const auto ord = load<std::uint16_t>(at + 2);
    return {.ird = static_cast<std::uint16_t>(ird & depth_mask),
            .ord = static_cast<std::uint16_t>(ord & depth_mask),
            .peer_to_peer = (ird & first_control_bit) != 0,
            .ready_by_send = (ird & second_control_bit) != 0,
            .ready_by_write = (ord & first_control_bit) != 0,
            .ready_by_read = (ord & second_control_bit) != 0};
}

ReadySignal preferred_signal(const MpaFrame::Enhancement& offer) {
    if (!offer.peer_to_peer) return ReadySignal::none;
    if (offer.ready_by_write) return ReadySignal::write;
    if (offer.ready_by_read) return ReadySignal::read;
    if (offer.ready_by_send) return ReadySignal::send;
    return ReadySignal::none;
}

std::uint16_t usable_ord(std::uint16_t peers_ird) {
    if (peers_ird == unnegotiated_depth) return Agreement().ord;
    return std::min(peers_ird, max_read_depth);
}

std::uint16_t granted_depth(std::uint16_t asked) {
    if (asked == unnegotiated_depth) return unnegotiated_depth;
    return std::min(asked, max_read_depth);
}

MpaFrame::Enhancement answer_to(const MpaFrame::Enhancement& asked) {
    const ReadySignal signal = preferred_signal(asked);
    const std::uint16_t reads_for_signal = signal == ReadySignal::read ? 1 : 0;
    // An initiator that offers no signal is told of one that would do.
    const bool offers_none = asked.peer_to_peer && signal == ReadySignal::none;
    return {.ird = granted_depth(std::max(asked.ord, reads_for_signal)),
            .ord = granted_depth(asked.ird),
            .peer_to_peer = asked.peer_to_peer,
            .ready_by_send = signal == ReadySignal::send,
            .ready_by_write = signal == ReadySignal::write || offers_none,
            .ready_by_read = signal == ReadySignal::read};
}

} // namespace

std::string encode(const MpaFrame& frame) {
    std::array<std::byte, mpa_header_size + enhancement_size> header{};
    const std::size_t extra = frame.enhancement ? enhancement_size : 0;
    std::byte* at = header.data();
    copy_bytes(at, as_bytes(key_of(frame.kind)));
    store<std::uint8_t>(at + flags_offset, flags_of(frame));
    store<std::uint8_t>(at + revision_offset, frame.revision);
    store<std::uint16_t>(at + data_size_offset, static_cast<std::uint16_t>(extra + frame.private_data.size()));
    if (frame.enhancement) encode_enhancement(*frame.enhancement, at + mpa_header_size);
    return as_string(Bytes(header).first(mpa_header_size + extra)) + frame.private_data;
}

std::optional<MpaFrame> take_mpa_frame(MpaFrame::Kind kind, Bytes& bytes) {
    const std::string key_so_far = as_string(bytes.first(std::min(bytes.size(), key_size)));
    if (!key_of(kind).starts_with(key_so_far)) throw protocol_error("does not speak iWARP");
    if (bytes.size() < mpa_header_size) return std::nullopt;
    const auto flags = load<std::uint8_t>(bytes.data() + flags_offset);
    const auto revision = load<std::uint8_t>(bytes.data() + revision_offset);
    const std::size_t data_size = load<std::uint16_t>(bytes.data() + data_size_offset);
    // In revision 1 this flag is reserved, and must be ignored.
    const bool enhanced = revision >= 2 && (flags & flag_enhanced) != 0;
    if (revision != 1 && revision != 2) {
        throw protocol_error("speaks MPA revision " + std::to_string(revision) +
                             ", which is no standard: such an adapter can talk only to its own kind");
    }
    if (data_size > max_mpa_private_data) throw protocol_error("sent more than 512 bytes of private data");
    if (enhanced && data_size < enhancement_size) throw protocol_error("announced read depths and sent none");
    if (bytes.size() < mpa_header_size + data_size) return std::nullopt;

    const Bytes data = bytes.subspan(mpa_header_size, data_size);
    bytes = bytes.subspan(mpa_header_size + data_size);
    return MpaFrame{.kind = kind,
                    .revision = revision,
                    .markers = (flags & flag_markers) != 0,
                    .crc = (flags & flag_crc) != 0,
                    .rejected = kind == MpaFrame::Kind::reply && (flags & flag_rejected) != 0,
                    .enhancement = enhanced ? std::optional(decode_enhancement(data.data())) : std::nullopt,
                    .private_data = as_string(data.subspan(enhanced ? enhancement_size : 0))};
}

MpaFrame make_request(std::uint8_t revision, bool crc, bool peer_to_peer, Bytes private_data) {
    MpaFrame request{.revision = revision, .crc = crc, .private_data = as_string(private_data)};
    if (revision >= 2) {
        request.enhancement = {.ird = max_read_depth,
                               .ord = max_read_depth,
                               .peer_to_peer = peer_to_peer,
                               .ready_by_send = peer_to_peer,
                               .ready_by_write = peer_to_peer,
                               .ready_by_read = peer_to_peer};
    }
    return request;
}

MpaFrame make_reply(const MpaFrame& request, bool crc, Bytes private_data) {
    MpaFrame reply{.kind = MpaFrame::Kind::reply,
                   .revision = request.revision,
                   .crc = crc || request.crc,
                   .private_data = as_string(private_data)};
    if (request.enhancement) reply.enhancement = answer_to(*request.enhancement);
    return reply;
}

Agreement responders_agreement(const MpaFrame& reply) {
    if (!reply.enhancement) return {.crc = reply.crc};
    return {.crc = reply.crc,
            .ird = std::min(reply.enhancement->ird, max_read_depth),
            .ord = usable_ord(reply.enhancement->ord),
            .ready = preferred_signal(*reply.enhancement),
            .is_negotiated = true};
}

Agreement initiators_agreement(const MpaFrame& request, const MpaFrame& reply) {
    if (reply.markers) throw Violation(Fault::bad_mpa_reply, "needs MPA markers, which uvrdma does not send");
    if (reply.revision > request.revision) throw Violation(Fault::bad_mpa_reply, "replied in a later MPA revision");
    Agreement agreed{.crc = request.crc || reply.crc};
    if (!reply.enhancement) return agreed;

    const MpaFrame::Enhancement& answer = *reply.enhancement;
    if (answer.ord != unnegotiated_depth && answer.ord > max_read_depth) throw Violation(Fault::insufficient_ird);
    agreed.ord = usable_ord(answer.ird);
    agreed.ready = preferred_signal(answer);
    agreed.is_negotiated = true;
    const bool can_signal = agreed.ready != ReadySignal::none && (agreed.ready != ReadySignal::read || agreed.ord > 0);
    if (answer.peer_to_peer && !can_signal) throw Violation(Fault::no_matching_ready_signal);
    return agreed;
}

} // namespace uvrdma::detail::iwarp
