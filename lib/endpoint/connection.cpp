#include "endpoint/connection.hpp"

#include "endpoint/plain_channel.hpp"

namespace uvrdma::detail {
namespace {

std::unique_ptr<Channel> make_channel(Channel::Parts parts) {
    if (parts.options.protocol == Protocol::plain) return std::make_unique<PlainChannel>(parts);
    return std::make_unique<FramedChannel>(std::move(parts));
}

Error destroyed_session_error() {
    return {std::errc::connection_aborted, "its session was destroyed before it closed"};
}

} // namespace

Connection::Connection(const SessionParts& session, Terms& terms)
    : members_(&session.members), tally_(session.tally), loop_(session.loop), memory_(session.memory),
      options_(terms.options), description_(std::move(terms.description)), peers_name_(terms.peers_name),
      calls_(*this, *loop_, options_->max_queued_bytes),
      channel_(make_channel({*options_, traffic_, transfers_, inbox_, *loop_, session.budget, [this] { wake(); }})),
      framed_(dynamic_cast<FramedChannel*>(channel_.get())),
      life_({*options_, calls_, *channel_, transfers_, receipts_, traffic_,
             [this](const Error& timeout) {
                 link_->stop_receiving();
                 on_end(timeout);
             }}),
      leftovers_(std::move(terms.lease), inbox_, receiver_, calls_) {}

std::shared_ptr<Connection> Connection::open(const SessionParts& session, Terms terms, EarlyLink& link) {
    auto connection = std::make_shared<Connection>(session, terms);
    connection->take_over(link, terms);
    return connection;
}

std::shared_ptr<Connection> Connection::closed(const SessionParts& session, Terms terms, const Error& why) {
    auto connection = std::make_shared<Connection>(session, terms);
    connection->calls_.outcome().note_logged(why);
    connection->calls_.note_over();
    connection->life_.close();
    connection->members_ = nullptr;
    return connection;
}

void Connection::take_over(EarlyLink& early, const Terms& terms) {
    channel_->start(*early.link, terms);
    first_contact_.start(early->facts(), *loop_, options_->speak_first_after, [this] { wake(); });
    // The socket beside shared memory shows a dead peer by itself.
    if (!description_.link.shares_memory) members_->schedule_alive_check();
    members_->join(shared_from_this()); // the last step that may throw
    ++tally_.connections_open;
    keep_owner();
    description_.log_opening(*loop_);

    link_ = std::move(early.link);
    link_->hand_to(*this);
    for (const EarlyLink::Arrival& arrival : early.notes.arrivals) {
        if (arrival.immediate) {
            first_contact_.note_message();
            run_or_note_end([&] { channel_->receive_immediate(*arrival.immediate); });
        } else {
            receive_and_wake(as_bytes(arrival.bytes), 0);
        }
    }
    channel_->note_handed_to_user();
    if (early.notes.end) on_end(*early.notes.end);
    // The peer waits for the first frame, however long the user's callback takes.
    if (framed_) run_or_abort([this] { post_waiting(); });
    wake();
}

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
    if (!life_.may_post() || !first_contact_.may_speak() || loop_->is_inherited()) return;
    channel_->post_waiting(*link_);
    link_->push();
}

void Connection::on_complete(WorkPtr work) {
    if (work->owner) --static_cast<Operation*>(work->owner)->pending;
    const bool is_frame = work->head_size != 0;
    if (is_frame) {
        framed_->on_frame_sent();
    } else if (work->kind != WorkKind::end_loan) {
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
    if (!first_contact_.has_heard_peer()) link_->note_first_frame(std::nullopt); // unless a record names a landmark
    first_contact_.note_message();
    run_or_note_end([&] { channel_->receive(bytes, placed); });
    return inbox_.can_advance();
}

void Connection::on_immediate(const Immediate& immediate) {
    if (link_end_) return;
    first_contact_.note_message();
    wake();
    if (receiver_.hears_immediates()) {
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
    if (link_) run_or_abort([this] { feed_link(); });
    is_running_ = false;

    if (has_new_progress_ || calls_.has_due() || inbox_.can_advance() || layer_.can_run_job()) {
        wake();
        return;
    }
    is_gathering_ = false;
    if (!is_referenced_ || life_.has_ended()) {
        update_holding(); // a quiet run would skip this
    } else if (framed_ && is_open() && first_contact_.has_heard_peer() && !link_end_ && !layer_.has_job()) {
        is_quiet_ = transfers_.is_idle() && framed_->is_idle();
    }
    if (life_.has_ended()) run_last_callbacks();
}

/// Delivers small messages for as long as there are no callbacks to take turns with.
///
/// The answers to a burst are gathered from the first on, since one that went alone would cost a system call. Those to
/// its head go out early, so that the peer has work while this side does the rest.
[[gnu::flatten]] void Connection::deliver_burst() {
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
    if (is_closing && is_open()) answer_peers_close();
    if (is_closing) life_.advance_closing(*link_);
    post_waiting();
    collect_finished();
    if (has_operations() || !inbox_.is_between_messages()) loop_->job_pacer().note_transfer();
    if (!is_referenced_ && !is_closing) watch_work_on_its_way();
}

void Connection::collect_finished() {
    while (OperationPtr operation = channel_->take_finished()) {
        if (operation->kind == Operation::Kind::flush) {
            transfers_.add(std::move(operation)); // all earlier sends are out, so it goes on as a fence
            has_new_progress_ = true;
        } else {
            calls_.finish(std::move(operation));
        }
    }
    while (OperationPtr operation = transfers_.take_finished()) {
        if (operation->kind == Operation::Kind::fetch) framed_->on_fetched(operation->size());
        receipts_.note_finished(*operation);
        if (operation->is_from_user()) calls_.finish(std::move(operation));
    }
}

void Connection::check_alive() {
    if (!link_ || description_.link.shares_memory) return;
    run_or_abort([this] { link_->check_alive(); });
    members_->schedule_alive_check();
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
    return in_context(description_.name(), error);
} catch (const std::bad_alloc&) {
    return error;
}

void Connection::set_referenced(bool is_referenced) {
    is_referenced_ = is_referenced;
    update_holding();
    if (is_open()) wake();
}

/// Once it has ended, its last callbacks hold the loop for it.
bool Connection::needs_loop() const {
    if (life_.has_ended()) {
        if (layer_.has_job()) return is_referenced_ || layer_.needs_loop(); // its own calls end only after that
        return is_referenced_ && leftovers_.awaits_timeout();
    }
    if (is_referenced_ || !is_open()) return true;
    if (calls_.limits().queued_bytes() != 0 || calls_.has_due() || layer_.needs_loop()) return true;
    return has_work_on_its_way() && !grace_.is_over();
}

void Connection::update_holding() noexcept {
    if (!loop_->is_dispatching()) grace_.renew(); // no peer has prompted this call
    if (members_) members_->set_holding(*this, needs_loop());
}

void Connection::watch_work_on_its_way() {
    if (calls_.limits().queued_bytes() != 0 || !has_work_on_its_way()) return;
    grace_.note_work(*loop_, receipts_.work_count(), [this] { wake(); });
    if (!framed_ || !transfers_.is_idle()) return; // one fence at a time
    receipts_.ask_peer();
    has_new_progress_ = true;
}

void Connection::close() noexcept {
    if (!calls_.takes_callbacks()) return;
    discard_arrivals();
    if (is_open()) run_or_abort([this] { life_.start_closing(); });
    layer_.tell_closing();
    wake();
}

void Connection::close_after_loss() noexcept {
    channel_->forbid_clean_close();
    run_or_abort([this] { life_.start_closing(); }); // the user has not asked for this close, and still gets messages
    wake();
}

/// The user may still answer the messages that came before the peer's close.
void Connection::answer_peers_close() {
    if (inbox_.can_advance() || layer_.has_job()) return;
    if (receiver_.has_awaiting_reader() && has_unread_messages()) {
        life_.start_closing_behind_reader();
    } else {
        life_.start_closing();
    }
}

void Connection::on_end(const Error& error) {
    if (!link_end_) link_end_ = error;
    wake();
}

void Connection::act_on_link_end() {
    collect_finished();
    const Error link_error = *link_end_;
    const Error error = about(link_error ? link_error : or_no_memory([this] { return life_.explain_orderly_end(); }));
    if (life_.is_clean_end(link_error)) {
        receipts_.note_graceful_close();
    } else {
        calls_.outcome().note(error);
    }
    end(error);
}

void Connection::abort(const Error& why) noexcept {
    if (life_.is_closed()) return;
    end_at_once(why);
    if (has_unread_messages() || layer_.has_job()) calls_.outcome().note(why);
    discard_arrivals();
    wake();
}

void Connection::abort_operations(const Error& why) noexcept {
    if (link_) link_->stop_receiving();
    end_at_once(why);
}

/// `abort` comes here directly: it wants no messages, and its link may have thrown, after which no call is allowed.
void Connection::end_at_once(const Error& why) noexcept {
    if (life_.has_ended()) return;
    calls_.outcome().note(why);
    if (loop_->is_inherited()) {
        on_end(why); // the link is the parent's, until this process takes over
    } else {
        end(why);
        wake();
    }
}

void Connection::end(const Error& for_operations) {
    collect_finished();
    calls_.fail_all(drop_link(), for_operations);
    update_holding();
}

/// Returns the operations that have not finished.
OperationQueue Connection::drop_link() {
    OperationQueue unfinished;
    link_.reset();
    link_end_.reset();
    life_.end();
    is_quiet_ = false;
    release_owner();
    first_contact_.stop_timer();
    grace_ = {};
    inbox_.stop();
    channel_->stop(unfinished);
    transfers_.stop(unfinished);
    if (has_unconfirmed_work()) calls_.outcome().note_lost_work();
    leftovers_.fit_lease();
    return unfinished;
}

void Connection::discard_arrivals() {
    inbox_.discard();
    layer_.cancel_job();
}

void Connection::run_last_callbacks() {
    if (has_unread_messages()) {
        leftovers_.fit_lease();
        run_or_abort([this] { leftovers_.limit_wait(options_->close_timeout, [this] { discard_arrivals(); }); });
        update_holding();
        return;
    }
    if (layer_.has_job()) return;
    const bool is_new_end = !life_.is_closed();
    if (is_new_end) {
        Members& members = *members_;
        leave_session();
        members.leave(*this);
    }
    // Destroyed last, because its captures may do anything.
    const Receiver::Callbacks callbacks = receiver_.take_callbacks();
    const bool is_awaited = calls_.has_on_close();
    receiver_.return_unfilled_loan();
    const bool is_heard = layer_.tell_end() || is_awaited;
    if (is_new_end && !is_heard) calls_.log_unheard_end();
    // Otherwise another run is due, for the callbacks that have just been queued.
    if (!calls_.has_due()) calls_.call_on_close();
}

void Connection::leave_session() {
    life_.close();
    members_ = nullptr;
    peers_name_.reset();
    discard_arrivals();
    leftovers_.release();
    calls_.note_over();
    --tally_.connections_open;
    if (calls_.outcome().error()) ++tally_.connections_failed;
    description_.log_end(*loop_, traffic_.counters(), calls_.outcome().error());
}

void Connection::abandon() noexcept {
    const bool has_let_program_end = is_open() && !holds_loop();
    if (has_let_program_end) link_->keep_sent_data();
    calls_.abandon_all(drop_link());
    calls_.outcome().note(about(or_no_memory(destroyed_session_error)));
    calls_.log_unheard_end(); // no `on_close` will run
    leave_session();
}

void Connection::drop_callbacks() noexcept {
    layer_.detach();
    calls_.drop_callbacks();
    receiver_.drop_callbacks();
}

} // namespace uvrdma::detail
