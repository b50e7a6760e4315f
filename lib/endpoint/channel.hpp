#pragma once

#include "endpoint/inbox.hpp"
#include "endpoint/terms.hpp"

namespace uvrdma::detail {

/// How one connection's messages travel: the framed protocol or the plain one. A channel never calls the user.
/// The calls that have a default are those that a protocol with no frames of its own has no use for.
class Channel {
public:
    /// What a channel uses of its connection.
    struct Parts {
        const Options& options;
        Traffic& traffic;
        Transfers& transfers;
        Inbox& inbox;
        Loop& loop;
        Budget& budget;
        Callback<void()> wake; ///< Has the connection run.
    };

    virtual ~Channel() = default;

    virtual void start(Link& /*link*/, const Terms& /*terms*/) {}
    /// All that came during the handshake has been received, and the user now gets the chance to ask for it.
    virtual void note_handed_to_user() {}

    // Sending.
    virtual void add(OperationPtr operation) = 0;
    /// Queues on the link whatever may go now, the connection's transfers included.
    virtual void post_waiting(Link& link) = 0;
    /// The next operation that the channel has finished, or null. Those that it gave to the transfers finish there.
    virtual OperationPtr take_finished() { return nullptr; }
    virtual bool is_drained() const { return true; }

    // Receiving, into the inbox. These throw an Error if the peer broke the rules, or if there is no memory.
    /// Returns true if one whole message came, and nothing else.
    virtual bool receive(Bytes bytes, std::size_t placed) = 0;
    virtual void receive_immediate(const Immediate& /*immediate*/) {}
    virtual void update_credit(bool /*is_closing*/) {}
    /// Whether more waits for the user than one run delivers, and the peer cannot be held back.
    virtual bool is_backlogged() const { return false; }

    // Closing. A step that returns false has to wait, and is tried again.
    virtual bool has_peer_closed() const { return false; }
    /// An operation was dropped, so the peer must not see a clean close.
    virtual void forbid_clean_close() {}
    virtual bool try_send_close() { return true; }
    virtual bool try_confirm_close() { return true; }
    /// Whether nothing was lost, now that the link has ended with `link_error` or without one.
    virtual bool is_clean_end(const Error& link_error) const = 0;
    /// The link is gone: gives up all operations.
    virtual void stop(OperationQueue& /*unfinished*/) {}

    virtual void add_to_counters(Counters& /*counters*/) const {}
};

} // namespace uvrdma::detail
