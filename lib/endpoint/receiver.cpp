#include "endpoint/receiver.hpp"

namespace uvrdma::detail {

// In these three, the former callbacks are destroyed last, because their captures may do anything.

void Receiver::recv(OnMessage& on_message) {
    std::shared_ptr<Lender> lender;
    OnMessage kept = calls_.takes_callbacks() ? std::move(on_message) : nullptr;
    replace(kept, lender);
}

void Receiver::recv_into(std::shared_ptr<Lender> lender) {
    std::shared_ptr<Lender> kept = calls_.takes_callbacks() ? std::move(lender) : nullptr;
    OnMessage on_message;
    replace(on_message, kept);
}

void Receiver::hear_immediates(std::shared_ptr<OnImmediate> heard) {
    std::shared_ptr<OnImmediate> kept = calls_.takes_callbacks() ? std::move(heard) : nullptr;
    callbacks_.on_immediate.swap(kept);
}

/// Swaps both ways of taking messages for these.
void Receiver::replace(OnMessage& on_message, std::shared_ptr<Lender>& lender) {
    is_receiving_ = on_message || lender;
    reader_.reset();
    callbacks_.lender.swap(lender);
    if (is_running_) {
        if (!replacement_) replacement_.emplace();
        std::swap(*replacement_, on_message);
        return;
    }
    std::swap(callbacks_.on_message, on_message);
    update_wanted();
}

void Receiver::apply_replacement() {
    const OnMessage former = std::exchange(callbacks_.on_message, *std::exchange(replacement_, std::nullopt));
    update_wanted();
}

void Receiver::set_paused(bool paused) {
    is_paused_ = paused;
    update_wanted();
}

void Receiver::update_wanted() {
    const bool lends = callbacks_.lender != nullptr;
    inbox_.set_wanted({.messages = (callbacks_.on_message || lends) && !is_paused_,
                       .lends_memory = lends,
                       .is_paused = is_paused_ && !reader_,
                       .is_between_awaits = is_paused_ && reader_});
    if (inbox_.can_advance()) calls_.wake();
}

bool Receiver::deliver_next() {
    if (loan_.lender) return deliver_loan();
    if (callbacks_.lender) return ask_for_loan() || deliver_immediate();
    BlockPtr message = inbox_.take_message();
    if (!message) return deliver_immediate();
    deliver(std::move(message));
    return true;
}

bool Receiver::ask_for_loan() {
    const std::optional<std::size_t> size = inbox_.size_to_place();
    if (!size) return false;
    const auto lender = callbacks_.lender;
    std::optional<MutableBytes> memory;
    calls_.guard([&] { memory = lender->place(*size); });
    if (calls_.loop().is_stopped()) return true;
    if (!memory) {
        set_paused(true);
        return true;
    }
    loan_ = {lender, *memory, *size};
    if (memory->size() < *size) {
        throw Error(std::errc::message_size, "a message of " + describe_size(*size) + " does not fit the " +
                                                 describe_size(memory->size()) + " that recv_into was given");
    }
    inbox_.place(memory->first(*size));
    deliver_loan();
    return true;
}

bool Receiver::deliver_loan() {
    if (!inbox_.take_placed()) return false;
    const Loan loan = std::move(loan_);
    traffic_.count_received(loan.message_size);
    calls_.guard([&] { loan.lender->on_message({}, loan.memory.first(loan.message_size)); });
    return true;
}

bool Receiver::deliver_immediate() {
    const std::optional<Immediate> immediate = inbox_.take_immediate();
    if (!immediate) return false;
    if (const auto heard = callbacks_.on_immediate) {
        calls_.guard([&] { (*heard)(*immediate); });
    } else {
        drop(*immediate);
    }
    return true;
}

void Receiver::drop(const Immediate& immediate) noexcept {
    if (!immediate.is_of_write || std::exchange(has_dropped_immediate_, true)) return;
    calls_.log_loss(calls_.about(or_no_memory([] {
        return Error(std::errc::not_supported, "the peer writes with immediate data: the writes take effect, but "
                                               "their immediate data is dropped unless on_immediate asks for it");
    })));
}

void Receiver::return_unfilled_loan() noexcept {
    const Loan loan = std::move(loan_);
    if (!loan.lender || calls_.loop().is_stopped()) return;
    Error error = calls_.outcome().error();
    if (!error) error = or_no_memory([] { return Error(Errc::closed, "the endpoint is closed"); });
    calls_.guard([&] { loan.lender->on_message(error, loan.memory); });
}

void Receiver::drop_callbacks() noexcept {
    const Loan loan = std::move(loan_);
    hear_immediates(nullptr);
    OnMessage none;
    recv(none);
}

} // namespace uvrdma::detail
