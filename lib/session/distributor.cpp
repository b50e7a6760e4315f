#include "session/distributor.hpp"

namespace uvrdma::detail {

void Dealer::deal(ArrivalPtr& arrival) {
    const std::lock_guard lock(mutex_);
    Seat* share = arrival->approval ? next_for_approved() : next_for_new();
    if (!share || share->mailbox.size() >= max_waiting_) return;
    arrival->incoming->detach();
    share->mailbox.push(std::move(arrival));
    share->alarm->ring();
}

/// Null means the listener.
Dealer::Seat* Dealer::next_for_new() {
    const std::size_t turn = turn_++ % (shares_.size() + 1);
    if (turn == shares_.size()) return nullptr;
    Seat* share = shares_[turn];
    return share->decides || !listener_decides_ ? share : nullptr;
}

/// Null means the listener. The shares that decide for themselves have had their part already.
Dealer::Seat* Dealer::next_for_approved() {
    while (true) {
        const std::size_t turn = approved_turn_++ % (shares_.size() + 1);
        if (turn == shares_.size()) return nullptr;
        if (!shares_[turn]->decides) return shares_[turn];
    }
}

void Dealer::give_back(ArrivalPtr& arrival) {
    const std::lock_guard lock(mutex_);
    if (!listener_) return;
    listener_->mailbox.push(std::move(arrival));
    listener_->alarm->ring();
}

void Dealer::close() {
    const std::lock_guard lock(mutex_);
    listener_ = nullptr;
    for (Seat* share : shares_) share->alarm->ring();
}

bool Dealer::sit(Seat& share) {
    const std::lock_guard lock(mutex_);
    if (listener_) shares_.push_back(&share);
    return listener_ != nullptr;
}

void Dealer::leave(Seat& share) {
    const std::lock_guard lock(mutex_);
    std::erase(shares_, &share);
}

void Dealer::set_decides(Seat& seat, bool decides) {
    const std::lock_guard lock(mutex_);
    seat.decides = decides;
    if (&seat == listener_) listener_decides_ = decides;
}

bool Dealer::listener_decides() {
    const std::lock_guard lock(mutex_);
    return listener_decides_;
}

bool Dealer::collect(Seat& seat, Arrivals& arrivals) {
    const std::lock_guard lock(mutex_);
    while (!seat.mailbox.empty()) arrivals.push(seat.mailbox.pop());
    return listener_ != nullptr;
}

} // namespace uvrdma::detail
