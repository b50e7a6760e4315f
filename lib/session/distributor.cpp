#include "session/distributor.hpp"

#include <algorithm>

namespace uvrdma::detail {

void Distributor::assign(ArrivalPtr& arrival) {
    const std::lock_guard lock(mutex_);
    Recipient* share = arrival->approval ? next_for_approved() : next_for_new();
    if (share && share->waker->is_open() && share->mailbox.size() < max_waiting_) deliver(*share, arrival);
}

void Distributor::hand_to(Recipient& share, ArrivalPtr& arrival) {
    const std::lock_guard lock(mutex_);
    const std::vector<Recipient*>& shares = share.handed_only ? handed_only_shares_ : shares_;
    const bool is_open = std::ranges::find(shares, &share) != shares.end() && share.waker->is_open();
    if (!is_open) throw Error(Errc::closed, "the listener has closed");
    if (share.mailbox.size() >= max_waiting_) throw too_many_handshakes();
    arrival->was_handed = true;
    deliver(share, arrival);
}

void Distributor::deliver(Recipient& share, ArrivalPtr& arrival) {
    arrival->incoming->detach();
    share.mailbox.push(std::move(arrival));
    share.waker->wake();
}

/// Null means the listener.
Distributor::Recipient* Distributor::next_for_new() {
    const std::size_t turn = turn_++ % (shares_.size() + 1);
    if (turn == shares_.size()) return nullptr;
    Recipient* share = shares_[turn];
    return share->decides || !listener_decides_ ? share : nullptr;
}

/// Null means the listener. The shares that decide for themselves have had their part already.
Distributor::Recipient* Distributor::next_for_approved() {
    while (true) {
        const std::size_t turn = approved_turn_++ % (shares_.size() + 1);
        if (turn == shares_.size()) return nullptr;
        if (!shares_[turn]->decides) return shares_[turn];
    }
}

void Distributor::give_back(ArrivalPtr& arrival) {
    const std::lock_guard lock(mutex_);
    if (!listener_) return;
    listener_->mailbox.push(std::move(arrival));
    listener_->waker->wake();
}

void Distributor::close() {
    const std::lock_guard lock(mutex_);
    listener_ = nullptr;
    for (Recipient* share : shares_) share->waker->wake();
    for (Recipient* share : handed_only_shares_) share->waker->wake();
}

bool Distributor::add_share(Recipient& share) {
    const std::lock_guard lock(mutex_);
    if (listener_) (share.handed_only ? handed_only_shares_ : shares_).push_back(&share);
    return listener_ != nullptr;
}

void Distributor::remove_share(Recipient& share) {
    const std::lock_guard lock(mutex_);
    std::erase(shares_, &share);
    std::erase(handed_only_shares_, &share);
}

void Distributor::set_decides(Recipient& recipient, bool decides) {
    const std::lock_guard lock(mutex_);
    recipient.decides = decides;
    if (&recipient == listener_) listener_decides_ = decides;
}

bool Distributor::listener_decides() {
    const std::lock_guard lock(mutex_);
    return listener_decides_;
}

bool Distributor::collect_clients(Recipient& recipient, Arrivals& arrivals) {
    const std::lock_guard lock(mutex_);
    while (!recipient.mailbox.empty()) arrivals.push(recipient.mailbox.pop());
    return listener_ != nullptr;
}

} // namespace uvrdma::detail
