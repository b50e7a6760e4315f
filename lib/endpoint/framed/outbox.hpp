#pragma once

#include "endpoint/framed/framer.hpp"
#include "memory/known_memory.hpp"

namespace uvrdma::detail {

/// Turns messages into records, in order. A small one is copied into a frame. A large one goes in pieces: each is
/// offered for the peer to read if it can be registered, and is sent in fragments if not.
class Outbox {
public:
    Outbox(Framer& framer, KnownMemory& memory, Counters& counters)
        : framer_(framer), memory_(memory), counters_(counters) {}

    /// With `streams`, nothing is offered: between two sockets, fragments cost no copy and no round trip.
    void start(Link& link, bool streams);

    bool is_idle() const { return waiting_.empty() && sent_.empty(); }
    std::size_t registered_bytes() const { return registered_bytes_; }

    /// The fast path: true if the message is in a frame now.
    bool try_pack(Bytes message) { return waiting_.empty() && message.size() <= framer_.max_body() && pack(message); }
    /// The fastest, while nothing else is under way: true if the message has gone to the link.
    bool try_send_alone(Bytes message) {
        if (!framer_.try_send_alone(message)) return false;
        count(message);
        return true;
    }
    /// Keeps the callback of a packed message in line with the earlier ones.
    void add_packed(OperationPtr message) { sent_.push(std::move(message)); }
    /// Takes a send, or a flush, which finishes here when all earlier sends have.
    void add(OperationPtr operation) { waiting_.push(std::move(operation)); }

    void pump(std::uint64_t writes_posted) {
        if (!waiting_.empty()) pump_waiting(writes_posted);
    }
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
        count(message);
        return true;
    }

    void count(Bytes message) {
        ++counters_.messages_sent;
        counters_.bytes_sent += message.size();
    }

    void pump_waiting(std::uint64_t writes_posted);
    bool send_parts(Operation& message);
    bool send_in_pieces(Operation& message);
    OfferResult offer(Operation& message, Bytes piece);

    Framer& framer_;
    KnownMemory& memory_;
    Counters& counters_;
    Link* link_ = nullptr;
    OperationQueue waiting_;
    OperationQueue sent_;
    Fifo<OpenOffer> offers_;
    std::size_t offered_bytes_ = 0;
    std::size_t registered_bytes_ = 0;
    Bytes part_;                   ///< What goes out as one message now: all of an operation's bytes, or a part.
    std::size_t part_end_ = 0;     ///< The offset in those bytes where it ends.
    std::size_t stream_until_ = 0; ///< The offset before which no offer is tried.
    bool streams_ = false;
};

} // namespace uvrdma::detail
