#pragma once

#include "endpoint/channel.hpp"

namespace uvrdma::detail {

/// The plain protocol, for peers that are not uvrdma: a message is one send of the link, with nothing added.
/// It has no flow control, so a peer that gets too far ahead ends the connection.
class PlainChannel final : public Channel {
public:
    explicit PlainChannel(const Parts& parts)
        : options_(parts.options), description_(parts.description), transfers_(parts.transfers) {}

    Terms make_terms(const Fabric& fabric, std::string_view user_data) override;
    Error open(const LinkFacts& link) override;

    void add(OperationPtr operation) override { transfers_.add(std::move(operation)); }
    void post_waiting(Link& link) override { transfers_.post_waiting(link); }

    void receive(Bytes message, std::size_t placed) override;
    bool is_backlogged() const override;

    void set_wanted(bool user_takes_messages) override { is_wanted_ = user_takes_messages; }
    bool can_deliver() const override { return is_wanted_ && !unread_.empty(); }
    BlockPtr take_message() override;
    std::optional<std::size_t> unread_bytes() const override;
    void discard_messages() override;

    bool is_clean_end(const Error& link_error) const override { return !link_error; }

private:
    void check_backlog() const;

    const Options& options_;
    Description& description_;
    Transfers& transfers_;
    Fifo<Block, BlockDeleter> unread_;
    std::size_t unread_count_ = 0;
    std::size_t unread_bytes_ = 0;
    bool is_open_ = false;
    bool is_wanted_ = false;
    bool is_discarding_ = false;
};

} // namespace uvrdma::detail
