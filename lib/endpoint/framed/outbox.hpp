#pragma once

#include "endpoint/framed/offers.hpp"
#include "endpoint/traffic.hpp"

namespace uvrdma::detail {

/// Turns messages into records, in order. A small one is copied into a frame. A large one goes in pieces: each is
/// offered for the peer to read if it can be, and is sent in fragments if not.
class Outbox {
public:
    Outbox(Framer& framer, Traffic& traffic) : framer_(framer), traffic_(traffic), offers_(framer) {}

    /// Unless it `may_offer`, every large message goes in fragments.
    void start(Link& link, bool may_offer);

    bool is_idle() const { return waiting_.empty() && sent_.empty(); }
    std::size_t registered_bytes() const { return offers_.registered_bytes(); }

    /// True if the message is in a frame now.
    bool try_pack(Bytes message) { return waiting_.empty() && message.size() <= framer_.max_body() && pack(message); }
    /// Keeps the callback of a packed message in line with the earlier ones.
    void add_packed(OperationPtr message) { sent_.push(std::move(message)); }
    /// Takes a send, or a flush, which finishes here when all earlier sends have.
    void add(OperationPtr operation) { waiting_.push(std::move(operation)); }

    /// A message waits until the writes before it are among the `writes_posted`.
    void post_waiting(std::uint64_t writes_posted);
    /// False if fewer offers are open.
    bool on_taken(std::size_t count) { return offers_.on_taken(count); }

    OperationPtr take_finished() { return pop_if_finished(sent_); }
    /// Withdraws the offers and gives up all operations. The link must be gone.
    void stop(OperationQueue& unfinished);

private:
    bool pack(Bytes message) {
        std::byte* body = framer_.append_data(protocol::RecordType::message, message.size());
        if (!body) return false;
        copy_bytes(body, message);
        traffic_.count_sent(message.size());
        return true;
    }

    bool send_parts(Operation& message);
    bool send_in_pieces(Operation& message);
    std::size_t send_piece(Operation& message);
    std::size_t send_fragment(Operation& message, Bytes bytes);

    Framer& framer_;
    Traffic& traffic_;
    Offers offers_;
    OperationQueue waiting_;
    OperationQueue sent_;
    std::size_t part_size_ = 0; ///< What goes out as one message now: all of an operation's bytes, or a part.
    std::size_t left_ = 0;      ///< How much of that has not gone out.
    std::size_t offerable_ = 0; ///< Offers are tried only for so many of its last bytes.
    bool may_offer_ = false;
};

} // namespace uvrdma::detail
