#pragma once

#include "endpoint/operation.hpp"
#include "protocol/credits.hpp"
#include "transport/link.hpp"

namespace uvrdma::detail {

enum class Sent : std::uint8_t { no, alone, in_open_frame };

/// Gathers records into frames, and posts them as the credits allow.
class Framer {
public:
    protocol::Credits credits;

    void start(Link& link, const protocol::Hello& peer);
    void stop();

    std::size_t frame_size() const { return frame_size_; }
    /// The longest body that `append` takes.
    std::size_t max_body() const { return max_body_; }

    /// Room for the body of a record, or null if it has to wait.
    std::byte* append(protocol::RecordType type, std::size_t size) {
        const std::size_t needed = protocol::record_header_size + size;
        if (!fits_open_frame(needed) && !try_open_frame(needed)) return nullptr;
        return add_record(type, size);
    }

    /// The same for a record that takes window.
    std::byte* append_data(protocol::RecordType type, std::size_t size) {
        if (!credits.window.covers(protocol::window_cost(size))) return nullptr;
        std::byte* body = append(type, size);
        if (body) credits.window.spend(protocol::window_cost(size));
        return body;
    }

    /// Sends a small message, which needs no operation. If it `may_go_alone` and the link can take it now, it is a
    /// frame of its own. Otherwise it joins the open frame.
    Sent try_send(Bytes message, bool may_go_alone) {
        if (message.size() > max_small_message_) return Sent::no;
        if (may_go_alone && try_send_alone(message)) return Sent::alone;
        std::byte* body = append_data(protocol::RecordType::message, message.size());
        if (!body) return Sent::no;
        copy_bytes(body, message);
        return Sent::in_open_frame;
    }

    /// Whether `append_data` would succeed. It opens no frame, which would go out even if it stayed empty.
    bool has_room_for_data(std::size_t size);

    /// Ends a frame with as much of `bytes` as fits, uncopied. Returns how much; `message` cannot finish before
    /// that frame has been sent.
    std::size_t append_fragment(Bytes bytes, Operation& message);

    /// Whether no frame is open, or asked for.
    bool is_idle() const {
        return !open_frame_ && !is_frame_requested_ && !is_recall_requested_ && !is_refund_requested_;
    }
    bool owes_credit() const { return credits.own_receives.is_due() || credits.own_window.is_due(); }

    /// Makes sure that a frame goes out, if only an empty one.
    void request_frame() { is_frame_requested_ = true; }
    /// Asks the peer for the credit that it has beyond that of our hello.
    void request_recall() { is_recall_requested_ = true; }
    /// Answers the same request of the peer.
    void request_refund() { is_refund_requested_ = true; }
    /// Drops both: a connection that closes gives everything back anyway.
    void cancel_recalls() {
        is_recall_requested_ = false;
        is_refund_requested_ = false;
    }
    /// Posts the open frame, if there is one.
    void post_open_frame() {
        if (open_frame_) post_frame();
    }
    /// Posts the open frame, or else one of its own if the peer is waiting for credit.
    void finish_turn();

    void on_frame_sent() { --frames_in_flight_; }

private:
    bool try_send_alone(Bytes message) {
        using namespace protocol;
        const std::size_t cost = window_cost(message.size());
        if (credits.receives.available() == 0 || credits.window.available() < cost) return false;
        std::byte* frame = link_->room_to_send(first_body_offset + message.size());
        if (!frame) return false;
        credits.receives.spend(1);
        credits.window.spend(cost);
        credits.make_header(0).encode(frame);
        RecordHeader{RecordType::message, message.size()}.encode(frame + frame_header_size);
        copy_bytes(frame + first_body_offset, message);
        link_->send_at_once(first_body_offset + message.size());
        return true;
    }
    bool fits_open_frame(std::size_t size) const {
        return open_frame_ && size <= open_frame_->head_capacity - open_frame_->head_size;
    }
    std::byte* add_record(protocol::RecordType type, std::size_t size) {
        std::byte* record = open_frame_->head_data() + open_frame_->head_size;
        open_frame_->head_size += static_cast<std::uint32_t>(protocol::record_header_size + size);
        protocol::RecordHeader{type, size}.encode(record);
        return record + protocol::record_header_size;
    }
    [[gnu::noinline]] bool try_open_frame(std::size_t needed);
    void create_frame(std::size_t capacity);
    /// `flag` is 0 for an ordinary frame.
    void post_frame(std::uint16_t flag = 0);
    bool may_open_control_frame() const;
    void send_recall();
    void send_refund();

    Link* link_ = nullptr;
    WorkPtr open_frame_;
    std::size_t frame_size_ = 0;
    std::size_t max_body_ = 0;
    std::size_t max_small_message_ = 0; ///< The same, unless the peer takes less.
    std::size_t frames_in_flight_ = 0;
    bool is_frame_requested_ = false;
    bool is_recall_requested_ = false;
    bool is_refund_requested_ = false;
};

} // namespace uvrdma::detail
