#pragma once

#include "endpoint/counting.hpp"
#include "endpoint/framed/framer.hpp"
#include "memory/known_memory.hpp"

namespace uvrdma::detail {

/// Turns messages into records, in order. A small one is copied into a frame. A large one goes in pieces: each is
/// offered for the peer to read if it can be registered, and is sent in fragments if not.
class Outbox {
public:
    Outbox(Framer& framer, KnownMemory& memory, Counters& counters)
        : framer_(framer), memory_(memory), counters_(counters) {}

    /// Unless it `may_offer`, every large message goes in fragments.
    void start(Link& link, bool may_offer);

    bool is_idle() const { return waiting_.empty() && sent_.empty(); }
    std::size_t registered_bytes() const { return registered_bytes_; }

    /// True if the message is in a frame now.
    bool try_pack(Bytes message) { return waiting_.empty() && message.size() <= framer_.max_body() && pack(message); }
    /// Keeps the callback of a packed message in line with the earlier ones.
    void add_packed(OperationPtr message) { sent_.push(std::move(message)); }
    /// Takes a send, or a flush, which finishes here when all earlier sends have.
    void add(OperationPtr operation) { waiting_.push(std::move(operation)); }

    /// A message waits until the writes before it are among the `writes_posted`.
    void post_waiting(std::uint64_t writes_posted);
    /// False if fewer offers are open.
    bool on_taken(std::size_t count);

    OperationPtr take_finished() { return pop_if_finished(sent_); }
    /// Withdraws the offers and gives up all operations. The link must be gone.
    void stop(OperationQueue& unfinished);

private:
    struct OpenOffer : Pooled {
        OpenOffer* next = nullptr;
        Operation* message = nullptr;
        std::size_t size = 0;
        // One of these makes the piece readable.
        RegistrationPtr own_registration;
        std::shared_ptr<Registration> shared_registration;
    };

    enum class OfferResult { made, must_wait, impossible };

    bool pack(Bytes message) {
        std::byte* body = framer_.append_data(protocol::RecordType::message, message.size());
        if (!body) return false;
        copy_bytes(body, message);
        count_sent(counters_, message);
        return true;
    }

    bool send_parts(Operation& message);
    bool send_in_pieces(Operation& message);
    OfferResult try_offer(Operation& message, Bytes piece);

    Framer& framer_;
    KnownMemory& memory_;
    Counters& counters_;
    Link* link_ = nullptr;
    OperationQueue waiting_;
    OperationQueue sent_;
    Fifo<OpenOffer> offers_;
    std::size_t offered_bytes_ = 0;
    std::size_t registered_bytes_ = 0;
    Bytes part_;                      ///< What goes out as one message now: all of an operation's bytes, or a part.
    std::size_t part_end_ = 0;        ///< The offset in those bytes where it ends.
    std::size_t no_offer_before_ = 0; ///< The offset before which no offer is tried.
    bool may_offer_ = false;
};

} // namespace uvrdma::detail
