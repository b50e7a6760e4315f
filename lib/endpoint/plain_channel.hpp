#pragma once

#include "endpoint/channel.hpp"

namespace uvrdma::detail {

/// The plain protocol, for peers that are not uvrdma: a message is one send of the link, with nothing added.
/// It has no flow control, so a peer that gets too far ahead ends the connection.
class PlainChannel final : public Channel {
public:
    explicit PlainChannel(const Parts& parts)
        : options_(parts.options), description_(parts.description), transfers_(parts.transfers) {}

    Terms make_terms(const Fabric& fabric) override;
    std::string make_private_data(const LinkFacts& /*link*/, std::string_view user_data) const override {
        return std::string(user_data);
    }
    Error open(const LinkFacts& link) override;

    void add(OperationPtr operation) override { transfers_.add(std::move(operation)); }
    void post_waiting(Link& link) override { transfers_.post_waiting(link); }

    void receive(Bytes message, std::size_t placed) override;
    void receive_immediate(const Immediate& immediate) override;
    bool is_backlogged() const override;

    void set_wanted(Wanted wanted) override { wanted_ = wanted; }
    bool can_deliver() const override;
    std::optional<Immediate> take_immediate() override;
    BlockPtr take_message() override;
    std::optional<std::size_t> size_to_place() override;
    void place(MutableBytes memory) override;
    bool take_placed() override;
    std::optional<std::size_t> unread_bytes() const override;
    void discard_messages() override;

    bool is_clean_end(const Error& link_error) const override { return !link_error; }

private:
    /// What an entry of `unread_` holds.
    enum Tag : std::uint8_t { message_tag, immediate_tag };

    void keep(Bytes bytes, Tag tag);
    void check_backlog() const;
    bool is_next(Tag tag) const { return !unread_.empty() && unread_.front()->tag == tag; }
    BlockPtr take_next();

    const Options& options_;
    Description& description_;
    Transfers& transfers_;
    Fifo<Block, BlockDeleter> unread_;
    std::size_t unread_count_ = 0; ///< The receives that they have used.
    std::size_t unread_bytes_ = 0;
    Wanted wanted_;
    bool is_open_ = false;
    bool is_discarding_ = false;
};

} // namespace uvrdma::detail
