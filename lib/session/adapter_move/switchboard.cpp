#include "session/adapter_move/switchboard.hpp"

#include "session/adapter_move/invitation.hpp"

namespace uvrdma::detail {

Switchboard::Invitee::Invitee(std::shared_ptr<Switchboard> board, std::string id, Loop& loop, Callback<void()> wake)
    : board_(std::move(board)), id_(std::move(id)), loop_(loop), waker_(loop, std::move(wake)) {
    const std::lock_guard lock(board_->mutex_);
    board_->invitees_.emplace(id_, this);
}

Switchboard::Invitee::~Invitee() {
    const std::lock_guard lock(board_->mutex_);
    board_->invitees_.erase(id_);
}

Switchboard::Requests Switchboard::Invitee::take_requests() {
    const std::lock_guard lock(board_->mutex_);
    return std::exchange(requests_, {});
}

void Switchboard::set_adapters(Adapters adapters) {
    const std::lock_guard lock(mutex_);
    adapters_ = std::move(adapters);
}

Switchboard::Adapters Switchboard::adapters() {
    const std::lock_guard lock(mutex_);
    return adapters_;
}

bool Switchboard::try_take(std::unique_ptr<Incoming>& request, const Loop& listeners_loop) {
    const std::optional<std::string> id = invitation_id_in(request->private_data());
    if (!id) return false;
    const std::lock_guard lock(mutex_);
    const auto found = invitees_.find(*id);
    if (found == invitees_.end() || found->second->requests_.size() == max_invited_addresses) {
        reject_invited(*request, protocol::Verdict::denied, "this listener has not invited the client");
        return true;
    }
    Invitee& invitee = *found->second;
    if (&invitee.loop_ != &listeners_loop) request->detach();
    invitee.requests_.push_back(std::move(request));
    invitee.waker_.wake();
    return true;
}

void reject_invited(Incoming& request, protocol::Verdict verdict, std::string_view why) {
    const std::string text(why.substr(0, protocol::max_refusal_text));
    request.reject(as_bytes(protocol::encode({.verdict = verdict, .speaks_tls = true, .data = text})));
}

} // namespace uvrdma::detail
