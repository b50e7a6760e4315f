#pragma once

#include "endpoint/framed/offers.hpp"
#include "endpoint/transfers.hpp"

namespace uvrdma::detail {

/// Turns messages into records, in order. A small one is copied into a frame. A large one goes in pieces: each is
/// offered for the peer to read if it can be, and is sent in fragments if not.
class Outbox {
public:
    Outbox(Framer& framer, const Transfers& transfers, Traffic& traffic)
        : framer_(framer), transfers_(transfers), traffic_(traffic), offers_(framer, transfers.memory()) {}

    /// Unless it `may_offer`, every large message goes in fragments.
    void start(Link& link, bool may_offer);

    bool is_idle() const { return waiting_.empty() && sent_.empty(); }

    /// The messages that have gone out, and those that wait.
    std::uint64_t message_count() const { return traffic_.counters().messages_sent + waiting_messages_; }

    std::uint64_t stalls() const { return offers_.stalls(); }

    /// See `Framer::try_send`, which this calls unless the message would overtake something.
    /// One that `may_go_alone` is known to have nothing before it.
    Sent try_send(Bytes message, bool may_go_alone) {
        if (!may_go_alone && (!waiting_.empty() || transfers_.has_unposted_writes())) return Sent::no;
        return send_small(message, may_go_alone);
    }
    /// Keeps the callback of such a message in line with the earlier ones.
    void add_sent(OperationPtr message);
    /// Takes a send, or a flush, which finishes here when all earlier sends have.
    void add(OperationPtr operation);

    /// A message waits until the writes before it have been posted.
    void post_waiting();
    /// False if fewer offers are open.
    bool on_taken(std::size_t count) { return offers_.on_taken(count); }

    OperationPtr take_finished();
    /// Withdraws the offers and gives up all operations. The link must be gone.
    void stop(OperationQueue& unfinished);

private:
    Sent send_small(Bytes message, bool may_go_alone) {
        const Sent sent = framer_.try_send(message, may_go_alone);
        if (sent != Sent::no) traffic_.count_sent(message.size());
        return sent;
    }

    bool send_parts(Operation& message);
    bool send_in_pieces(Operation& message);
    std::size_t send_piece(Operation& message);
    std::size_t send_fragment(Operation& message, Bytes bytes);

    Framer& framer_;
    const Transfers& transfers_;
    Traffic& traffic_;
    Offers offers_;
    OperationQueue waiting_;
    OperationQueue sent_;
    std::size_t waiting_messages_ = 0;
    std::size_t sent_by_layer_ = 0; ///< The bytes of a layer's messages in `sent_`.
    std::size_t part_size_ = 0;     ///< What goes out as one message now: all of an operation's bytes, or a part.
    std::size_t left_ = 0;          ///< How much of that has not gone out.
    std::size_t offerable_ = 0;     ///< Offers are tried only for so many of its last bytes.
    bool may_offer_ = false;
};

} // namespace uvrdma::detail
