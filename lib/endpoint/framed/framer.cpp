#include "endpoint/framed/framer.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

// Bounds what a peer that grants credit but reads nothing can make us hold.
constexpr std::size_t max_frames_in_flight = 128;
constexpr std::size_t gathering_capacity = 16 * kibibyte - sizeof(Work);

} // namespace

void Framer::start(Link& link, const Hello& peer) {
    link_ = &link;
    frame_size_ = std::min<std::size_t>(peer.frame_size, link.facts().max_head);
    max_body_ = std::min(max_awaited_size, frame_size_ - frame_header_size - record_header_size);
    max_small_message_ = std::min<std::uint64_t>(max_body_, peer.max_message_size);
    credits.receives = Allowance(peer.receives);
    credits.window = Allowance(peer.window);
}

void Framer::stop() {
    link_ = nullptr;
    open_frame_.reset();
}

bool Framer::try_open_frame(std::size_t needed) {
    post_open_frame();
    if (frames_in_flight_ >= max_frames_in_flight || !credits.receives.covers(1)) return false;
    const bool has_body = needed > record_header_size;
    create_frame(std::min(frame_size_, has_body ? gathering_capacity : frame_header_size + 2 * record_header_size));
    credits.receives.spend(1);
    return true;
}

void Framer::create_frame(std::size_t capacity) {
    open_frame_ = make_work(WorkKind::send, capacity);
    open_frame_->head_size = frame_header_size;
}

void Framer::post_frame(std::uint16_t flag) {
    credits.make_header(flag).encode(open_frame_->head_data());
    if (flag == 0) is_frame_requested_ = false;
    ++frames_in_flight_;
    link_->post(std::move(open_frame_));
}

bool Framer::has_room_for_data(std::size_t size) {
    const std::size_t needed = record_header_size + size;
    if (!credits.window.covers(window_cost(size))) return false;
    if (fits_open_frame(needed)) return true;
    return frames_in_flight_ + (open_frame_ ? 1 : 0) < max_frames_in_flight && credits.receives.covers(1);
}

std::size_t Framer::append_fragment(Bytes bytes, Operation& message) {
    // Waiting for this much keeps a nearly spent window or a nearly full frame from making tiny fragments.
    const std::size_t least = std::min(bytes.size(), max_body_ / 2);
    if (!credits.window.covers(window_cost(least))) return 0;
    const bool fits =
        fits_open_frame(record_header_size) && open_frame_->head_size + record_header_size + least <= frame_size_;
    if (!fits && !try_open_frame(record_header_size)) return 0;

    const std::size_t room = frame_size_ - open_frame_->head_size - record_header_size;
    const auto size = static_cast<std::size_t>(
        std::min<std::uint64_t>({bytes.size(), room, credits.window.available() - window_cost(0)}));
    credits.window.spend(window_cost(size));
    RecordHeader{RecordType::fragment, size}.encode(open_frame_->head_data() + open_frame_->head_size);
    open_frame_->head_size += record_header_size;
    open_frame_->body = bytes.first(size);
    open_frame_->owner = &message;
    ++message.pending;
    post_frame();
    return size;
}

// This does not ask `covers`, which would count a stall although none of the user's data is waiting.
bool Framer::may_open_control_frame() const {
    return credits.receives.available() > 0 && frames_in_flight_ < max_frames_in_flight;
}

void Framer::send_recall() {
    if (may_open_control_frame() && append(RecordType::recall, 0)) is_recall_requested_ = false;
}

// An adapter cannot take a receive back, so each spare one is used up by an empty frame.
void Framer::send_refund() {
    post_open_frame();
    while (credits.receives.spare() > 0 && may_open_control_frame()) {
        create_frame(frame_header_size);
        credits.receives.spend(1);
        post_frame(FrameHeader::retires);
    }
    if (!may_open_control_frame()) return;
    const auto amount = static_cast<std::uint32_t>(std::min<std::uint64_t>(credits.window.spare(), UINT32_MAX));
    store<std::uint32_t>(append(RecordType::refund, refund_size), amount);
    credits.window.spend(amount);
    is_refund_requested_ = false;
}

void Framer::finish_turn() {
    if (is_refund_requested_) send_refund();
    if (is_recall_requested_) send_recall();
    const bool needs_frame = is_frame_requested_ || credits.own_window.is_due();
    if (needs_frame && !open_frame_ && may_open_control_frame()) try_open_frame(0);
    if (open_frame_) {
        post_frame();
    } else if (credits.own_receives.is_due() && frames_in_flight_ < max_frames_in_flight) {
        create_frame(frame_header_size);
        post_frame(FrameHeader::reserved);
    }
}

} // namespace uvrdma::detail
