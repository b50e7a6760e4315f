#include "base/errors.hpp"
#include "endpoint/connection.hpp"

namespace uvrdma::detail {

namespace {

// What an ended connection takes of the budget beside its unread bytes, so that their number is bounded too.
constexpr std::size_t cost_of_ended_connection = kibibyte;

} // namespace

Error Connection::about_peer(const Error& error) const noexcept try {
    // Whoever opens a connection knows better what to call it.
    if (stage_ == Stage::opening) return error;
    return in_context("connection with " + description_.link.peer.to_string(), error);
} catch (const std::bad_alloc&) {
    return error;
}

void Connection::close() noexcept {
    if (stage_ == Stage::opening) {
        return abort(or_no_memory([] { return Error(std::errc::operation_canceled, "the session is closing"); }));
    }
    if (stage_ == Stage::closed) return;
    inbox_.discard();
    if (stage_ == Stage::open) run_or_abort([this] { start_closing(); });
    wake();
}

void Connection::fail_silent_operation(const Error& error) noexcept {
    if (stage_ != Stage::open) return log_once(error);
    if (!outcome_) outcome_ = error;
    incomplete_ = true;
    close();
}

/// Logs `error`, and gives it to `on_close` too unless that has an earlier one.
void Connection::log_once(const Error& error) noexcept {
    loop_->log(error);
    if (outcome_ || stage_ == Stage::closed) return;
    outcome_ = error;
    outcome_is_logged_ = true;
}

void Connection::start_closing() {
    stage_ = Stage::draining;
    closing_timer_ = std::make_unique<Timer>(*loop_, [this] {
        note_end({std::errc::timed_out, "close timed out after " + describe_time(options_->close_timeout) +
                                            ": the peer has not taken all that was sent (close_timeout)"});
    });
    closing_timer_->start(options_->close_timeout);
}

void Connection::advance_closing() {
    if (stage_ == Stage::open) {
        // The user may still answer the messages that came before the peer's close.
        if (inbox_.can_advance()) return;
        start_closing();
    }
    const auto is_drained = [this] { return outbox_.is_idle() && transfers_.is_idle(); };
    if (stage_ == Stage::draining && is_drained()) {
        if (!is_framed()) {
            stage_ = Stage::confirming;
        } else if (incomplete_ || framer_.append(protocol::RecordType::close, 0)) {
            stage_ = Stage::awaiting_peer;
        }
    }
    if (stage_ == Stage::awaiting_peer && (peer_closed_ || incomplete_)) {
        // Disconnecting could destroy our last frames on their way.
        framer_.seal();
        transfers_.add(std::make_unique<Operation>(Operation::Kind::fence));
        stage_ = Stage::confirming;
    }
    if (stage_ == Stage::confirming && is_drained()) {
        stage_ = Stage::disconnecting;
        may_post_ = false;
        link_->disconnect();
    }
}

void Connection::on_trouble(const Error& error) {
    loop_->log(about_peer(error));
}

void Connection::on_end(const Error& error) {
    note_end(error);
}

void Connection::note_end(const Error& error) {
    if (!link_end_) link_end_ = error;
    wake();
}

Error Connection::explain_orderly_end() const {
    if (stage_ == Stage::opening) return {std::errc::connection_reset, "the peer disconnected during the handshake"};
    if (is_framed() && !peer_closed_) return {std::errc::connection_reset, "the peer disconnected without closing"};
    return {Errc::closed, "the peer has closed"};
}

void Connection::handle_end() {
    const bool orderly = !*link_end_;
    const Error error = about_peer(orderly ? or_no_memory([this] { return explain_orderly_end(); }) : *link_end_);

    // After the peer's close we have all of its messages, and it wants none of ours.
    const bool clean =
        stage_ != Stage::opening && (is_framed() ? peer_closed_ && error != std::errc::protocol_error : orderly);
    keeps_backlog_ = clean;
    if (!clean && !outcome_) outcome_ = error;
    end(error);
}

void Connection::abort(const Error& why) noexcept {
    if (stage_ == Stage::closed) return;
    if (!outcome_ && (link_ || stage_ == Stage::opening || !inbox_.is_empty())) outcome_ = why;
    keeps_backlog_ = false;
    end(why);
    inbox_.clear();
    wake();
}

void Connection::abort_with_escaped(const Error& error) noexcept {
    log_once(error);
    abort(error);
}

void Connection::abort_for_lack_of_memory() noexcept {
    abort(about_peer(no_memory()));
}

void Connection::end(const Error& for_operations) {
    collect_finished();
    OperationQueue unfinished;
    drop_link(unfinished);
    stage_ = Stage::ended;
    while (!unfinished.empty()) {
        OperationPtr operation = unfinished.pop();
        if (!operation->is_users()) continue;
        operation->error = for_operations;
        if (!operation->has_callback() && !outcome_) outcome_ = for_operations;
        finished_.push(std::move(operation));
    }
}

void Connection::drop_link(OperationQueue& unfinished) {
    if (stage_ == Stage::opening && has_reached_peer()) description_.had_reached_peer = true;
    link_.reset();
    link_end_.reset();
    may_post_ = is_settled_ = false;
    release_owner();
    opening_timer_.reset();
    closing_timer_.reset();
    framer_.stop();
    inbox_.stop();
    outbox_.stop(unfinished);
    transfers_.stop(unfinished);
    keep_only_unread_bytes();
}

void Connection::keep_only_unread_bytes() {
    sizer_.keep_only(inbox_.is_empty() ? 0 : cost_of_ended_connection + inbox_.unread_bytes());
}

void Connection::finish() {
    if (stage_ == Stage::ended) {
        if (keeps_backlog_ && !inbox_.is_empty()) return keep_only_unread_bytes();
        stage_ = Stage::closed;
        inbox_.clear();
        sizer_.keep_only(0);
        if (!on_close_ && established_ && !opened_) log_unheard_end();
        std::exchange(session_, nullptr)->leave(*this);
    }
    const auto on_message = std::move(on_message_);
    if (opened_) std::exchange(opened_, {})(outcome_);
    if (on_close_ && !loop_->is_stopped()) guard([this] { std::exchange(on_close_, {})(outcome_); });
}

void Connection::on_close(Completion& closed) {
    if (loop_->is_stopped()) return;
    if (stage_ == Stage::closed) wake();
    on_close_ = std::move(closed);
}

void Connection::log_unheard_end() noexcept {
    if (outcome_ && !std::exchange(outcome_is_logged_, true)) loop_->log(outcome_);
}

void Connection::abandon() noexcept {
    OperationQueue unfinished;
    drop_link(unfinished);
    while (!unfinished.empty()) finished_.push(unfinished.pop());
    inbox_.clear();
    sizer_.keep_only(0);
    stage_ = Stage::closed;
    session_ = nullptr;
}

void Connection::drop_callbacks() noexcept {
    const OperationQueue operations = finished_.take_all();
    const auto opened = std::move(opened_);
    const auto on_close = std::move(on_close_);
    Callback<void(Buffer)> none;
    recv(none);
}

} // namespace uvrdma::detail
