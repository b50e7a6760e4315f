#pragma once

#include "endpoint/description.hpp"
#include "endpoint/transfers.hpp"
#include "endpoint/wanted.hpp"
#include "memory/receive_budget.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail {

class ShortCut;

/// How one connection's messages travel: the framed protocol or the plain one. A channel never calls the user.
/// The calls that have a default are those that a protocol with no frames of its own has no use for.
class Channel {
public:
    /// What a channel uses of its connection.
    struct Parts {
        const Options& options;
        Description& description;
        Traffic& traffic;
        Transfers& transfers;
        ReceiveBudget& budget;
        Callback<void()> wake; ///< Has the connection run.
    };

    /// What this side brings to the handshake.
    struct Terms {
        ReceivePlan receives;
        std::size_t window; ///< What the peer may fill from the start, and the receive budget must cover.
    };

    virtual ~Channel() = default;

    // Opening, in this order.
    virtual Terms make_terms(const Fabric& fabric) = 0;
    virtual std::string make_private_data(const LinkFacts& link, std::string_view user_data) const = 0;
    /// Throws an Error if the peer speaks another protocol.
    virtual void apply_peers_terms(Link& /*link*/, Bytes /*private_data*/) {}
    /// Goes on with another link, before any frame has been sent.
    virtual void move_to(Link& /*link*/) {}
    /// The link's facts are final now. Returns why the channel cannot work with them, or no error.
    virtual Error open(const LinkFacts& link) = 0;
    /// Whether each side sends a first frame of its own accord.
    virtual bool sends_first_frame() const { return false; }

    // Sending.
    virtual void add(OperationPtr operation) = 0;
    /// Copies a small message into a frame, which saves it an operation. False if it has to be added.
    virtual bool try_pack(Bytes /*message*/) { return false; }
    /// Keeps the callback of a packed message in line with the earlier ones.
    virtual void add_packed(OperationPtr /*operation*/) {}
    /// While set, frames are made large enough for the messages that follow.
    virtual void expect_more(bool /*more*/) {}
    /// Queues on the link whatever may go now, the connection's transfers included.
    virtual void post_waiting(Link& link) = 0;
    virtual void on_frame_sent() {}
    /// The next operation that the channel has finished, or null. Those that it gave to the transfers finish there.
    virtual OperationPtr take_finished() { return nullptr; }
    virtual bool is_drained() const { return true; }

    // Receiving. These throw an Error if the peer broke the rules, or if there is no memory.
    virtual void receive(Bytes bytes, std::size_t placed) = 0;
    virtual MutableBytes direct_target(Bytes /*start*/, std::size_t /*size*/) { return {}; }
    virtual void receive_immediate(const Immediate& /*immediate*/) {}
    virtual void on_fetched() {}
    virtual void update_credit(bool /*is_closing*/) {}
    /// Whether more waits for the user than one run delivers, and the peer cannot be held back.
    virtual bool is_backlogged() const { return false; }

    // Delivering.
    virtual void set_wanted(Wanted wanted) = 0;
    /// Whether a message or an immediate is ready for the user, or can be brought closer to that.
    virtual bool can_deliver() const = 0;
    /// The immediate that is next, if one is and there is no pause.
    virtual std::optional<Immediate> take_immediate() { return std::nullopt; }
    /// The next message, if it is whole and wanted.
    virtual BlockPtr take_message() = 0;
    /// The size of the next message, if it is wanted and can be given its place now.
    virtual std::optional<std::size_t> size_to_place() = 0;
    /// Gives that message memory of its size, unless messages are being discarded. It may be written to until
    /// `take_placed` is true, or the link is gone.
    virtual void place(MutableBytes memory) = 0;
    /// Whether that memory holds the message, and it is wanted. It then counts as delivered.
    virtual bool take_placed() = 0;
    /// The memory that unread messages take, or nothing if there are none.
    virtual std::optional<std::size_t> unread_bytes() const = 0;
    /// Drops the unread messages, and all that follow.
    virtual void discard_messages() = 0;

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

    /// The short cuts for small messages, or null if the channel has none.
    virtual ShortCut* short_cut() { return nullptr; }
    /// The same, but also null if anything is under way.
    virtual ShortCut* short_cut_if_idle() { return nullptr; }
    virtual void add_to_counters(Counters& /*counters*/) const {}
};

/// The channel for the protocol in `parts.options`.
std::unique_ptr<Channel> make_channel(Channel::Parts parts);

} // namespace uvrdma::detail
