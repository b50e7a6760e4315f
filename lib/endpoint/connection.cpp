// The flow of data through a connection: from the user to the link, and from the link to the user.

#include "endpoint/connection.hpp"

namespace uvrdma::detail {

using Kind = Operation::Kind;

void Connection::hold_back_in_child() {
    loop_->require_usable();
    wake(); // it is not quiet then, and `post_waiting` keeps the rest queued
}

void Connection::start(OperationPtr operation) {
    const std::size_t list_size = operation->list_size();
    calls_.limits().charge(*operation, operation->size() + list_size, operation->held_size() + list_size);
    operation->writes_before = transfers_.writes_added();
    channel_->add(std::move(operation));
    post_now_or_gather();
}

void Connection::call_back_when_sent(OperationPtr operation, std::size_t size, bool is_borrowed) {
    calls_.limits().charge(*operation, size, is_borrowed ? 0 : size);
    framed_->outbox().add_sent(std::move(operation));
    wake();
}

void Connection::post_waiting() {
    if (life_ >= Life::disconnecting || !first_contact_.may_speak() || loop_->is_inherited()) return;
    channel_->post_waiting(*link_);
    link_->push();
}

void Connection::on_complete(WorkPtr work) {
    if (work->owner) --static_cast<Operation*>(work->owner)->pending;
    const bool is_frame = work->head_size != 0;
    if (is_frame) {
        framed_->on_frame_sent();
    } else {
        transfers_.on_complete(*work);
    }
    has_new_progress_ = true;
    wake();
}

[[gnu::flatten]] bool Connection::on_receive(Bytes bytes, std::size_t placed) {
    if (!is_quiet_) return receive_and_wake(bytes, placed);
    bool is_one_message = false;
    run_or_note_end([&] { is_one_message = framed_->receive(bytes, placed); });
    if (!is_one_message) is_quiet_ = false;
    schedule_run();
    return inbox_.wanted().messages;
}

bool Connection::receive_and_wake(Bytes bytes, std::size_t placed) {
    if (link_end_) return true;
    wake();
    if (move_ && move_->takes_messages()) {
        run_or_note_end([&] { move_->on_message(bytes); });
        return true;
    }
    if (!first_contact_.has_heard_peer()) link_->note_first_frame(std::nullopt); // unless a record names a landmark
    first_contact_.note_message();
    run_or_note_end([&] { channel_->receive(bytes, placed); });
    return inbox_.can_advance();
}

void Connection::on_immediate(const Immediate& immediate) {
    if (link_end_) return;
    first_contact_.note_message();
    wake();
    // Until the connection is open, the user has had no chance to ask for them.
    if (is_opening(life_) || receiver_.hears_immediates()) {
        run_or_note_end([&] { channel_->receive_immediate(immediate); });
    } else {
        receiver_.drop(immediate);
    }
}

MutableBytes Connection::direct_target(Bytes start, std::size_t size) {
    return framed_ && !link_end_ ? framed_->direct_target(start, size) : MutableBytes();
}

// The shortest round trip ends here, unless the user's callback does more than answer.
[[gnu::flatten]] void Connection::run() noexcept {
    is_running_ = true;
    if (is_quiet_ && inbox_.has_one_record()) {
        if (BlockPtr message = inbox_.take_small_message()) receiver_.deliver(std::move(message));
    }
    if (is_quiet_ && inbox_.is_empty() && !framed_->owes_credit()) {
        is_running_ = false;
        is_gathering_ = false;
    } else {
        run_all_steps();
    }
}

void Connection::run_all_steps() {
    is_quiet_ = false;
    if (is_opening(life_)) advance_opening();
    // What arrived before the end is delivered first, so that replies to it are not refused.
    deliver_burst();
    const auto collect = [this] {
        if (has_operations()) collect_finished();
    };
    calls_.take_turns(collect, [this] { return deliver_next(); });
    if (loop_->is_inherited()) [[unlikely]] {
        is_running_ = false; // a callback has forked
        wake();
        return;
    }
    if (link_end_) act_on_link_end();

    has_new_progress_ = false;
    if (link_ && !is_opening(life_)) run_or_abort([this] { feed_link(); });
    is_running_ = false;

    if (has_new_progress_ || calls_.has_due() || inbox_.can_advance() || layer_.can_run_job()) {
        wake();
        return;
    }
    is_gathering_ = false;
    if (!is_referenced_ || has_ended(life_)) {
        update_holding(); // a quiet run would skip this
    } else if (framed_ && is_open() && first_contact_.has_heard_peer() && !link_end_ && !layer_.has_job()) {
        is_quiet_ = transfers_.is_idle() && framed_->is_idle();
    }
    if (has_ended(life_)) run_last_callbacks();
}

/// Delivers small messages for as long as there are no callbacks to take turns with.
///
/// The answers to a burst are gathered from the first on, since one that went alone would cost a system call. Those to
/// its head go out early, so that the peer has work while this side does the rest.
void Connection::deliver_burst() {
    constexpr int head_size = 32;
    constexpr int max_messages = 256;
    for (int count = 0; count < max_messages && !calls_.has_due() && !has_operations(); ++count) {
        if (count == head_size && !inbox_.is_empty()) run_or_abort([this] { post_waiting(); });
        BlockPtr message = inbox_.take_small_message();
        if (!message) return;
        if (!inbox_.is_empty()) is_gathering_ = true;
        receiver_.deliver(std::move(message));
    }
}

/// A layer's job comes behind all that has arrived, the link's end included.
bool Connection::deliver_next() {
    try {
        return receiver_.deliver_next() || (!link_end_ && layer_.run_jobs());
    } catch (const Error& error) {
        abort(about(error));
    } catch (const std::bad_alloc&) {
        abort_for_lack_of_memory();
    }
    return false;
}

void Connection::feed_link() {
    const bool is_closing = !is_open() || channel_->has_peer_closed();
    channel_->update_credit(is_closing);
    if (is_closing) advance_closing();
    post_waiting();
    collect_finished();
    if (has_operations() || !inbox_.is_between_messages()) loop_->job_pacer().note_transfer();
    if (!is_referenced_ && !is_closing) watch_work_on_its_way();
}

void Connection::collect_finished() {
    while (OperationPtr operation = channel_->take_finished()) {
        if (operation->kind == Kind::flush) {
            transfers_.add(std::move(operation)); // all earlier sends are out, so it goes on as a fence
            has_new_progress_ = true;
        } else {
            calls_.finish(std::move(operation));
        }
    }
    while (OperationPtr operation = transfers_.take_finished()) {
        if (operation->kind == Kind::fetch) framed_->on_fetched();
        receipts_.note_finished(*operation);
        if (operation->is_from_user()) calls_.finish(std::move(operation));
    }
}

void Connection::check_alive() {
    if (!link_ || is_opening(life_) || description_.link.shares_memory) return;
    run_or_abort([this] { link_->check_alive(); });
    members_->schedule_alive_check();
}

bool Connection::has_unconfirmed_work() const {
    return calls_.outcome().has_lost_work() || lacks_receipts();
}

Counters Connection::counters() const {
    Counters now = traffic_.counters();
    if (link_) now.registered_bytes = link_->registered_bytes();
    channel_->add_to_counters(now);
    return now;
}

Link& Connection::link() const {
    if (!link_) throw Error(Errc::closed, "the endpoint is closed");
    return *link_;
}

Error Connection::about(const Error& error) const noexcept try {
    // Whoever opens a connection knows better what to call it.
    if (is_opening(life_)) return error;
    return in_context("connection with " + description_.link.peer.to_string(), error);
} catch (const std::bad_alloc&) {
    return error;
}

} // namespace uvrdma::detail
