#include "endpoint/life.hpp"

namespace uvrdma::detail {

void Life::start_closing() {
    state_ = State::draining;
    timer_ = std::make_unique<Timer>(parts_.calls.loop(), [this] {
        parts_.on_timeout({std::errc::timed_out, "close timed out after " +
                                                     describe_time(parts_.options.close_timeout) +
                                                     ": the peer has not taken all that was sent (close_timeout)"});
    });
    timer_->start(parts_.options.close_timeout);
}

void Life::start_closing_behind_reader() {
    if (!timer_) keep_open_while_reader_advances(parts_.options.close_timeout / 2);
}

void Life::keep_open_while_reader_advances(std::chrono::milliseconds time_left) {
    constexpr std::chrono::milliseconds longest_stall{1000};
    const std::chrono::milliseconds time = std::min(time_left, longest_stall);
    const std::uint64_t before = parts_.traffic.counters().messages_received;
    timer_ = std::make_unique<Timer>(parts_.calls.loop(), [this, rest = time_left - time, before] {
        parts_.calls.wake();
        if (rest.count() > 0 && parts_.traffic.counters().messages_received != before) {
            keep_open_while_reader_advances(rest);
        } else {
            start_closing();
        }
    });
    timer_->start(time);
}

void Life::advance_closing(Link& link) {
    Channel& channel = parts_.channel;
    const auto is_drained = [&] { return channel.is_drained() && parts_.transfers.is_idle(); };
    // This comes before this side's close, because after that the peer may disconnect without answering.
    if (state_ == State::draining && is_drained() && are_writes_in_doubt()) parts_.receipts.ask_peer();
    if (state_ == State::draining && is_drained() && channel.try_send_close()) state_ = State::awaiting_peer;
    if (state_ == State::awaiting_peer && channel.try_confirm_close()) state_ = State::confirming;
    if (state_ == State::confirming && is_drained()) {
        state_ = State::disconnecting;
        link.disconnect();
    }
}

/// The peer may have closed before the writes arrived, so its close proves nothing. The plain protocol has no fence.
bool Life::are_writes_in_doubt() const {
    return parts_.options.protocol == Protocol::framed && !parts_.receipts.cover_writes();
}

bool Life::is_clean_end(const Error& link_error) const {
    return parts_.channel.is_clean_end(link_error) && !are_writes_in_doubt();
}

Error Life::explain_orderly_end() const {
    if (!parts_.channel.is_clean_end({})) return {std::errc::connection_reset, "the peer disconnected without closing"};
    if (are_writes_in_doubt()) return {std::errc::connection_reset, "the peer left before confirming the last writes"};
    return {Errc::closed, "the peer has closed"};
}

void Life::end() {
    state_ = State::ended;
    timer_.reset();
}

} // namespace uvrdma::detail
