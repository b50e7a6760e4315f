#include "connection/dealer.hpp"

namespace uvrdma::detail {

void Dealer::deal(std::unique_ptr<Incoming>& incoming) {
    const std::lock_guard lock(mutex_);
    const std::size_t turn = turn_++ % (seats_.size() + 1);
    if (turn == seats_.size() || seats_[turn]->mailbox.size() >= max_waiting_) return;
    incoming->detach();
    seats_[turn]->mailbox.push_back(std::move(incoming));
    seats_[turn]->alarm->ring();
}

void Dealer::close() {
    const std::lock_guard lock(mutex_);
    open_ = false;
    for (Seat* seat : seats_) seat->alarm->ring();
}

bool Dealer::sit(Seat& seat) {
    const std::lock_guard lock(mutex_);
    if (open_) seats_.push_back(&seat);
    return open_;
}

bool Dealer::collect(Seat& seat, Arrivals& arrivals) {
    const std::lock_guard lock(mutex_);
    for (auto& incoming : std::exchange(seat.mailbox, {})) arrivals.push_back(std::move(incoming));
    return open_;
}

void Dealer::leave(Seat& seat, Arrivals& arrivals) {
    {
        const std::lock_guard lock(mutex_);
        std::erase(seats_, &seat);
    }
    collect(seat, arrivals);
}

} // namespace uvrdma::detail
