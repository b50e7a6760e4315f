#pragma once

#include "base/fifo.hpp"
#include "loop/handles.hpp"
#include "transport/fabric.hpp"

#include <mutex>

namespace uvrdma::detail {

/// A client that has not been answered.
struct Arrival {
    Arrival* next = nullptr;
    std::unique_ptr<Incoming> incoming;
    std::shared_ptr<const Address> name; ///< From the listener's PeerNames.
    /// Set once the listener's `on_request` has accepted it: the private data to answer with.
    std::optional<std::string> approval;
    bool must_prove = false; ///< It is a first request, which only the listener sees, and has no name.
    bool is_proven = false;  ///< It has had a place for its proof, and need not wait for another.
    bool was_handed = false; ///< `Request::hand_to` has chosen its share, so no other may serve it.
};

using ArrivalPtr = std::unique_ptr<Arrival>;

inline Error too_many_handshakes() {
    return {std::errc::no_buffer_space, "too many handshakes at once (max_handshakes)"};
}

/// A queue that takes no memory of its own, so that a client can always be passed on.
class Arrivals {
public:
    std::size_t size() const { return size_; }
    bool empty() const { return size_ == 0; }

    const Arrival& front() const { return *queue_.front(); }

    void push(ArrivalPtr arrival) {
        queue_.push(std::move(arrival));
        ++size_;
    }
    void push_front(ArrivalPtr arrival) {
        queue_.push_front(std::move(arrival));
        ++size_;
    }
    ArrivalPtr pop() {
        --size_;
        return queue_.pop();
    }

private:
    Fifo<Arrival> queue_;
    std::size_t size_ = 0;
};

/// Hands a listener's clients out to the sessions that share it, in turn. Any thread may call it.
class Distributor {
public:
    /// The listener, or one of its shares. Once it is added, only the distributor touches it.
    struct Recipient {
        Waker* waker = nullptr;
        Arrivals mailbox;
        bool decides = false;     ///< It has an `on_request`.
        bool handed_only = false; ///< It gets no client in turn.
    };

    /// A share that has `max_waiting` clients in its mailbox is stuck, and is passed over.
    Distributor(Recipient& listener, std::size_t max_waiting) : listener_(&listener), max_waiting_(max_waiting) {}

    /// Takes `arrival`, unless the listener is to serve it or must decide on it first. Throws an Error if it cannot
    /// be moved.
    void assign(ArrivalPtr& arrival);
    /// Takes `arrival` to `share`. Throws an Error if that is closed or stuck, or if it cannot be moved.
    void hand_to(Recipient& share, ArrivalPtr& arrival);
    /// Takes `arrival` from a share back to the listener, unless that has closed.
    void give_back(ArrivalPtr& arrival);
    /// The listener has closed: wakes every share.
    void close();

    /// False if the listener has closed.
    bool add_share(Recipient& share);
    void remove_share(Recipient& share);
    void set_decides(Recipient& recipient, bool decides);
    bool listener_decides();
    /// Moves the clients in the recipient's mailbox to `arrivals`. False if the listener has closed.
    bool collect_clients(Recipient& recipient, Arrivals& arrivals);

private:
    static void deliver(Recipient& share, ArrivalPtr& arrival);
    Recipient* next_for_new();
    Recipient* next_for_approved();

    std::mutex mutex_;
    Recipient* listener_;            ///< Null once it has closed.
    std::vector<Recipient*> shares_; ///< Those that take turns.
    std::vector<Recipient*> handed_only_shares_;
    std::size_t turn_ = 0;
    std::size_t approved_turn_ = 0;
    std::size_t max_waiting_;
    bool listener_decides_ = false;
};

} // namespace uvrdma::detail
