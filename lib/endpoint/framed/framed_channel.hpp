#pragma once

#include "endpoint/channel.hpp"
#include "endpoint/framed/credit_growth.hpp"
#include "endpoint/framed/outbox.hpp"

namespace uvrdma::detail {

/// The framed protocol, between two uvrdma peers (doc/protocol.md). It speaks the control records itself,
/// and passes messages to its outbox and to the inbox.
class FramedChannel final : public Channel {
public:
    explicit FramedChannel(Parts parts);

    void start(Link& link, const Terms& terms) override;

    void add(OperationPtr operation) override;
    void post_waiting(Link& link) override;
    OperationPtr take_finished() override { return outbox_.take_finished(); }
    bool is_drained() const override { return outbox_.is_idle(); }

    bool receive(Bytes frame, std::size_t placed) override;
    void update_credit(bool is_closing) override;

    bool has_peer_closed() const override { return has_peer_closed_; }
    void forbid_clean_close() override { may_close_cleanly_ = false; }
    bool try_send_close() override;
    bool try_confirm_close() override;
    bool is_clean_end(const Error& link_error) const override;
    void stop(OperationQueue& unfinished) override;

    void add_to_counters(Counters& counters) const override;

    // What only this protocol has.
    Outbox& outbox() { return outbox_; }
    void on_frame_sent() { framer_.on_frame_sent(); }
    /// See `LinkEvents::direct_target`.
    MutableBytes direct_target(Bytes start, std::size_t size);
    void on_fetched(std::size_t size);
    /// Whether nothing is under way, so that a whole message can come or go with no other step.
    bool is_idle() const;
    bool owes_credit() const { return framer_.owes_credit(); }

private:
    void report_taken_offers();
    [[noreturn, gnu::noinline]] static void refuse_frame(const char* what_the_peer_did);
    // These two are not inlined, so that `receive` stays small.
    [[gnu::noinline]] void apply_flags(std::uint16_t flags, bool has_records);
    [[gnu::noinline]] void receive_records(Bytes records);
    bool try_add_message(const protocol::Record& record, ThreadCache& cache) {
        const bool is_message = record.type == protocol::RecordType::message && !has_peer_closed_;
        return is_message && inbox_.try_add_message(record.body, cache);
    }
    void receive_record(protocol::RecordType type, Bytes body);
    void receive_taken(Bytes body);
    void receive_landmark(Bytes body);
    void receive_refund(Bytes body);

    Transfers& transfers_;
    Inbox& inbox_;
    Link* link_ = nullptr;
    Framer framer_;
    Outbox outbox_;
    CreditGrowth growth_;
    bool has_peer_closed_ = false;
    bool may_close_cleanly_ = true;
};

inline bool FramedChannel::receive(Bytes frame, std::size_t placed) {
    using namespace protocol;
    ThreadCache& cache = own_cache(); // first, while few values have to outlast the call
    if (frame.size() < frame_header_size) refuse_frame("sent a frame with no header");
    const FrameHeader header = FrameHeader::decode(frame.data());
    const Bytes records = frame.subspan(frame_header_size);
    if (!framer_.credits.apply(header)) refuse_frame("sent a frame without credit");
    if (header.flags != 0) {
        apply_flags(header.flags, !records.empty());
    } else if (const std::optional<Record> only = only_record(records); only && try_add_message(*only, cache)) {
        return true;
    }
    if (placed != 0) {
        inbox_.add_placed(placed);
    } else {
        receive_records(records);
    }
    return false;
}

} // namespace uvrdma::detail
