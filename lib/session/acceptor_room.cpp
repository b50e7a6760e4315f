// What a listener does when handshakes take too long, or take all of its room. Those that have stalled give way to a
// newcomer, who waits for that if need be.

#include "base/errors.hpp"
#include "session/acceptor.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

/// Whether a connection failed for a limit on memory, which the user can raise.
bool is_a_limit(const Error& error) {
    return error == Errc::locked_memory || error == std::errc::no_buffer_space;
}

} // namespace

bool Acceptor::has_room(std::size_t unannounced, bool insist) {
    const auto is_full = [&] {
        return unannounced + arrivals_.size() + handshakes_.size() >= options_->max_handshakes;
    };
    if (insist && is_full() && !handshakes_.empty()) end_if_stalled(*handshakes_.front(), handshakes_.front()->began);
    return !is_full();
}

/// Whether the next client waits until a handshake ends or stalls. If too many wait, the oldest does not, so that
/// those who came before cannot keep a newcomer out.
bool Acceptor::must_wait_for_room() {
    const std::size_t limit = options_->max_handshakes;
    if (handshakes_.size() < limit || end_if_stalled(*handshakes_.front(), handshakes_.front()->began)) return false;
    if (arrivals_.size() > limit || arrivals_.front().was_handed) return false;
    start_timer();
    return true;
}

bool Acceptor::end_if_stalled(Handshake& handshake, std::chrono::milliseconds since) noexcept {
    if (loop_->now() - since < stalled_handshake_age) return false;
    const auto stalled = [] { return Error(std::errc::timed_out, "the handshake stalled while others waited"); };
    give_up(handshake, or_no_memory(stalled));
    return true;
}

/// Null if no handshake holds memory.
Handshake* Acceptor::longest_holder_of_memory() const {
    Handshake* longest = nullptr;
    for (const auto& handshake : handshakes_) {
        if (handshake->connection && (!longest || handshake->accepted < longest->accepted)) longest = handshake.get();
    }
    return longest;
}

void Acceptor::open_connection(Handshake& handshake, std::string_view private_data) noexcept {
    Error error = try_to_open(handshake, private_data);
    while (Handshake* holder = is_a_limit(error) ? longest_holder_of_memory() : nullptr) {
        if (!end_if_stalled(*holder, holder->accepted)) {
            error = failure_of([&] { postpone(handshake, private_data); });
            if (!error) return;
            break;
        }
        error = try_to_open(handshake, private_data);
    }
    if (error) {
        // A limit must not hide behind a fallback.
        give_up(handshake, error, !is_a_limit(error) && has_fallback_for(*handshake.arrival->incoming));
        return;
    }
    handshake.accepted = loop_->now();
    handshake.arrival.reset();
}

void Acceptor::postpone(Handshake& handshake, std::string_view private_data) {
    handshake.arrival->approval = private_data;
    handshake.postponed = std::move(handshake.arrival);
    ++postponed_count_;
    start_timer();
}

void Acceptor::take_up(Handshake& postponed) noexcept {
    postponed.arrival = std::move(postponed.postponed);
    --postponed_count_;
}

// The newest comes first, or a crowd that came before it would stall once more, ahead of it.
void Acceptor::open_postponed_connections() noexcept {
    while (postponed_count_ > 0) {
        const auto is_postponed = [](const auto& handshake) { return handshake->postponed != nullptr; };
        const auto newest = *std::find_if(handshakes_.rbegin(), handshakes_.rend(), is_postponed);
        take_up(*newest);
        const std::string private_data = std::move(newest->arrival->approval).value_or("");
        open_connection(*newest, private_data);
        if (newest->postponed) return;
    }
}

void Acceptor::look_for_room_soon() {
    may_have_memory_ = postponed_count_ > 0;
    if (may_have_memory_ || !arrivals_.empty()) loop_->schedule(*this);
}

/// For the next timeout or, if a client waits for one, the next stall. There must be a handshake.
void Acceptor::start_timer() {
    const Handshake& oldest = *handshakes_.front();
    auto due = oldest.began + options_->timeout;
    const bool has_waiting_client = !arrivals_.empty() && handshakes_.size() >= options_->max_handshakes;
    if (has_waiting_client) due = std::min(due, oldest.began + stalled_handshake_age);
    const Handshake* holder = postponed_count_ > 0 ? longest_holder_of_memory() : nullptr;
    if (holder) due = std::min(due, holder->accepted + stalled_handshake_age);
    timer_->start(due - loop_->now());
}

void Acceptor::on_timer() {
    const auto now = loop_->now();
    while (!handshakes_.empty() && handshakes_.front()->began + options_->timeout <= now) {
        give_up(*handshakes_.front(),
                {std::errc::timed_out, "the handshake was not finished within " + describe_time(options_->timeout)});
    }
    if (!handshakes_.empty()) start_timer();
    look_for_room_soon();
}

} // namespace uvrdma::detail
