#include "endpoint/framed/framer.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

// Bounds what a peer that grants credit but reads nothing can make us hold.
constexpr std::size_t max_frames_in_flight = 128;
constexpr std::size_t gathering_capacity = 16 * kibibyte - sizeof(Work);
// Lets a fragment's header follow a begin.
constexpr std::size_t spare_capacity = record_header_size;

} // namespace

void Framer::start(Link& link, const Hello& peer) {
    link_ = &link;
    frame_size_ = std::min<std::size_t>(peer.frame_size, link.facts().max_head);
    max_body_ = std::min(max_awaited_size, frame_size_ - frame_header_size - record_header_size);
    credits.receives = Allowance(peer.receives);
    credits.window = Allowance(peer.window);
}

void Framer::stop() {
    link_ = nullptr;
    open_.reset();
}

bool Framer::open(std::size_t needed) {
    seal();
    if (frames_in_flight_ >= max_frames_in_flight || !credits.receives.covers(1)) return false;
    const std::size_t exact = frame_header_size + needed + spare_capacity;
    create(std::min(frame_size_, expects_more_ && needed > record_header_size ? gathering_capacity : exact));
    credits.receives.spend(1);
    return true;
}

void Framer::create(std::size_t capacity) {
    open_ = make_work(WorkKind::send, capacity);
    open_->head_size = frame_header_size;
}

void Framer::post(std::uint16_t kind) {
    credits.make_header(kind).encode(open_->head_data());
    if (kind == 0) frame_requested_ = false;
    ++frames_in_flight_;
    link_->post(std::move(open_));
}

bool Framer::has_room_for_data(std::size_t size) {
    const std::size_t needed = record_header_size + size;
    if (!credits.window.covers(window_cost(size))) return false;
    if (open_ && needed <= open_->head_capacity - open_->head_size) return true;
    return frames_in_flight_ + (open_ ? 1 : 0) < max_frames_in_flight && credits.receives.covers(1);
}

std::size_t Framer::append_fragment(Bytes bytes, Operation& message) {
    // Waiting for this much keeps a nearly spent window or a nearly full frame from making crumbs.
    const std::size_t least = std::min(bytes.size(), max_body_ / 2);
    if (!credits.window.covers(window_cost(least))) return 0;
    const bool fits = open_ && open_->head_size + record_header_size <= open_->head_capacity &&
                      open_->head_size + record_header_size + least <= frame_size_;
    if (!fits && !open(record_header_size)) return 0;

    const std::size_t room = frame_size_ - open_->head_size - record_header_size;
    const auto size = static_cast<std::size_t>(
        std::min<std::uint64_t>({bytes.size(), room, credits.window.available() - window_cost(0)}));
    credits.window.spend(window_cost(size));
    RecordHeader{RecordType::fragment, size}.encode(open_->head_data() + open_->head_size);
    open_->head_size += record_header_size;
    open_->body = bytes.first(size);
    open_->owner = &message;
    ++message.pending;
    post();
    return size;
}

// Not `covers`: waiting for the peer here is no stall of the user's data.
bool Framer::may_open_unhurried() const {
    return credits.receives.available() > 0 && frames_in_flight_ < max_frames_in_flight;
}

void Framer::recall() {
    if (may_open_unhurried() && append(RecordType::recall, 0)) recall_requested_ = false;
}

// An adapter cannot take a receive back, so each spare one is used up by an empty frame.
void Framer::refund() {
    seal();
    while (credits.receives.spare() > 0 && may_open_unhurried()) {
        create(frame_header_size);
        credits.receives.spend(1);
        post(FrameHeader::retires);
    }
    if (!may_open_unhurried()) return;
    const auto amount = static_cast<std::uint32_t>(std::min<std::uint64_t>(credits.window.spare(), UINT32_MAX));
    store<std::uint32_t>(append(RecordType::refund, refund_size), amount);
    credits.window.spend(amount);
    refund_requested_ = false;
}

void Framer::finish_turn() {
    if (refund_requested_) refund();
    if (recall_requested_) recall();
    if (!open_ && (frame_requested_ || credits.own_window.is_due()) && may_open_unhurried()) open(0);
    if (open_) return post();
    if (credits.own_receives.is_due() && frames_in_flight_ < max_frames_in_flight) {
        create(frame_header_size);
        post(FrameHeader::reserved);
    }
}

} // namespace uvrdma::detail
