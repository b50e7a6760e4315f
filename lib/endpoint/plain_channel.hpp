#pragma once

#include "endpoint/channel.hpp"

namespace uvrdma::detail {

/// The plain protocol, for peers that are not uvrdma: a message is one send of the link, with nothing added.
/// It has no flow control, so a peer that gets too far ahead ends the connection.
class PlainChannel final : public Channel {
public:
    explicit PlainChannel(const Parts& parts);

    void note_handed_to_user() override { is_open_ = true; }

    void add(OperationPtr operation) override { transfers_.add(std::move(operation)); }
    void post_waiting(Link& link) override { transfers_.post_waiting(link); }

    bool receive(Bytes message, std::size_t placed) override;
    void receive_immediate(const Immediate& immediate) override;
    bool is_backlogged() const override;

    bool is_clean_end(const Error& link_error) const override { return !link_error; }

private:
    /// The receives that unread messages and writes have used.
    std::uint64_t unread_count() const;
    void make_room();

    const Options& options_;
    const Traffic& traffic_;
    Transfers& transfers_;
    Inbox& inbox_;
    protocol::Grants window_{SIZE_MAX / 4}; ///< The peer knows of none, so it only counts.
    std::uint64_t message_count_ = 0;
    bool is_open_ = false;
};

} // namespace uvrdma::detail
