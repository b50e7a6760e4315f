#pragma once

#include "support/handles.hpp"
#include "transport/fabric.hpp"

#include <mutex>

namespace uvrdma::detail {

using Arrivals = std::vector<std::unique_ptr<Incoming>>;

/// Deals one port's clients out to the sessions that share it, in turn. Any thread may call it.
class Dealer {
public:
    /// A sharing session's place at the table.
    struct Seat {
        Alarm* alarm = nullptr;
        Arrivals mailbox;
    };

    /// A session that has `max_waiting` clients in its mailbox is stuck, and is passed over.
    explicit Dealer(std::size_t max_waiting) : max_waiting_(max_waiting) {}

    /// Takes `incoming`, unless it is the turn of the port's own session. Throws an Error if it cannot be moved.
    void deal(std::unique_ptr<Incoming>& incoming);
    /// The port is gone: rings every seat.
    void close();

    /// False if the port is gone.
    bool sit(Seat& seat);
    /// Moves the seat's mail to `arrivals`. False if the port is gone.
    bool collect(Seat& seat, Arrivals& arrivals);
    void leave(Seat& seat, Arrivals& arrivals);

private:
    std::mutex mutex_;
    std::vector<Seat*> seats_;
    std::size_t turn_ = 0;
    std::size_t max_waiting_;
    bool open_ = true;
};

} // namespace uvrdma::detail
