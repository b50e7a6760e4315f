#pragma once

#include "endpoint/channel.hpp"
#include "endpoint/framed/outbox.hpp"
#include "endpoint/framed/short_cut.hpp"
#include "endpoint/framed/window_budget.hpp"

namespace uvrdma::detail {

/// The framed protocol, between two uvrdma peers (doc/protocol.md). It speaks the hello and the control records
/// itself, and passes messages to its outbox and its inbox.
class FramedChannel final : public Channel {
public:
    explicit FramedChannel(Parts parts);

    Terms make_terms(const Fabric& fabric) override;
    std::string make_private_data(const LinkFacts& link, std::string_view user_data) const override;
    void apply_peers_terms(Link& link, Bytes private_data) override;
    void move_to(Link& link) override;
    Error open(const LinkFacts& link) override;
    bool sends_first_frame() const override { return true; }

    void add(OperationPtr operation) override;
    bool try_pack(Bytes message) override;
    void add_packed(OperationPtr operation) override { outbox_.add_packed(std::move(operation)); }
    void expect_more(bool more) override { framer_.expect_more(more); }
    void post_waiting(Link& link) override;
    void on_frame_sent() override { framer_.on_frame_sent(); }
    OperationPtr take_finished() override { return outbox_.take_finished(); }
    bool is_drained() const override { return outbox_.is_idle(); }

    void receive(Bytes frame, std::size_t placed) override;
    MutableBytes direct_target(Bytes start, std::size_t size) override;
    void on_fetched() override;
    void update_credit(bool is_closing) override;

    void set_wanted(Wanted wanted) override { inbox_.set_wanted(wanted); }
    bool can_deliver() const override { return inbox_.can_advance(); }
    BlockPtr take_message() override { return inbox_.take_message(); }
    std::optional<std::size_t> size_to_place() override { return inbox_.size_to_place(); }
    void place(MutableBytes memory) override { inbox_.place(memory); }
    bool take_placed() override { return inbox_.take_placed(); }
    std::optional<std::size_t> unread_bytes() const override;
    void discard_messages() override { inbox_.discard(); }

    bool has_peer_closed() const override { return has_peer_closed_; }
    void forbid_clean_close() override { may_close_cleanly_ = false; }
    bool try_send_close() override;
    bool try_confirm_close() override;
    bool is_clean_end(const Error& link_error) const override;
    void stop(OperationQueue& unfinished) override;

    ShortCut* short_cut() override { return &short_cut_; }
    ShortCut* short_cut_if_idle() override;
    void add_to_counters(Counters& counters) const override;

private:
    void report_taken_offers();
    void apply_header(const protocol::FrameHeader& header, bool has_records);
    void receive_record(const protocol::Record& record);
    void receive_taken(Bytes body);
    void receive_landmark(Bytes body);
    void receive_refund(Bytes body);

    const Options& options_;
    Description& description_;
    Transfers& transfers_;
    Link* link_ = nullptr;
    Framer framer_;
    Outbox outbox_;
    Inbox inbox_;
    WindowBudget window_budget_;
    ShortCut short_cut_;
    std::uint16_t own_frame_size_ = 0;
    bool has_first_frame_ = false;
    bool has_peer_closed_ = false;
    bool may_close_cleanly_ = true;
};

} // namespace uvrdma::detail
