// The flow of data through a connection: from the user to the link, and from the link to the user.

#include "endpoint/connection.hpp"

namespace uvrdma::detail {

using Kind = Operation::Kind;

void Connection::hold_back_in_child() {
    loop_->require_usable();
    // While a run is pending, operations are queued instead of sent at once. `may_post` then keeps them queued.
    wake();
}

Error Connection::check_admission() const {
    if (!is_open()) return {Errc::closed, "the endpoint is closed"};
    return queue_limits_.check_room();
}

void Connection::start(OperationPtr operation) {
    const std::size_t list_size = operation->extents ? operation->extents->own_size() : 0;
    queue_limits_.charge(*operation, operation->size() + list_size);
    operation->writes_before = transfers_.writes_added();
    channel_->add(std::move(operation));
    post_now_or_gather();
}

void Connection::call_back_unstarted(OperationPtr operation) {
    finished_.push_refusal(std::move(operation));
    wake();
}

void Connection::call_back_when_sent(OperationPtr operation, std::size_t size) {
    queue_limits_.charge(*operation, size);
    channel_->add_packed(std::move(operation));
    wake();
}

void Connection::post_now_or_gather() noexcept {
    if (!is_gathering_) {
        is_gathering_ = true;
        run_or_abort([this] { post_waiting(); });
        channel_->expect_more(true);
    }
    wake();
}

void Connection::post_waiting() {
    if (!may_post()) return;
    channel_->post_waiting(*link_);
    link_->push();
}

void Connection::on_complete(WorkPtr work) {
    if (work->owner) --static_cast<Operation*>(work->owner)->pending;
    const bool is_frame = work->head_size != 0;
    if (is_frame) {
        channel_->on_frame_sent();
    } else {
        transfers_.on_complete(*work);
    }
    has_new_progress_ = true;
    wake();
}

bool Connection::on_receive(Bytes bytes, std::size_t placed) {
    if (!short_cut_ || placed != 0 || !short_cut_->try_receive(bytes)) return pass_to_channel(bytes, placed);
    schedule_run();
    return !receiver_.is_paused();
}

// Not inlined, so that the short cut in `on_receive` stays small.
[[gnu::noinline]] bool Connection::pass_to_channel(Bytes bytes, std::size_t placed) {
    if (link_end_) return true;
    if (move_ && move_->takes_messages()) [[unlikely]] {
        wake();
        run_or_note_end([&] { move_->on_message(bytes); });
        return true;
    }
    first_contact_.note_message();
    wake();
    run_or_note_end([&] { channel_->receive(bytes, placed); });
    return channel_->can_deliver();
}

void Connection::on_immediate(const Immediate& immediate) {
    if (link_end_) return;
    first_contact_.note_message();
    wake();
    // Until the connection is open, the user has had no chance to ask for them.
    if (is_opening(life_) || receiver_.on_immediate()) {
        run_or_note_end([&] { channel_->receive_immediate(immediate); });
    } else {
        drop(immediate);
    }
}

void Connection::drop(const Immediate& immediate) noexcept {
    if (!immediate.is_of_write || !receiver_.take_first_drop()) return;
    log_loss(about_peer(or_no_memory([] {
        return Error(std::errc::not_supported, "the peer writes with immediate data: the writes take effect, but "
                                               "their immediate data is dropped unless on_immediate asks for it");
    })));
}

MutableBytes Connection::direct_target(Bytes start, std::size_t size) {
    if (link_end_) return {};
    return channel_->direct_target(start, size);
}

inline void Connection::deliver(BlockPtr message) {
    traffic_.count_received(message->size);
    receiver_.call(std::move(message), [this](const auto& call) { guard(call); });
    if (receiver_.has_replacement()) [[unlikely]] {
        replace_on_message();
    }
}

void Connection::run() noexcept {
    is_running_ = true;
    if (short_cut_) {
        if (BlockPtr message = short_cut_->take_message()) deliver(std::move(message));
    }
    // The user's callback may have done something that the short cut does not cover.
    if (short_cut_ && short_cut_->try_end_run()) {
        is_running_ = false;
        is_gathering_ = false;
    } else {
        run_all_steps();
    }
}

void Connection::run_all_steps() {
    short_cut_ = nullptr;
    if (is_opening(life_)) advance_opening();
    // What arrived before the end is delivered first, so that replies to it are not refused.
    call_user();
    if (loop_->is_inherited()) [[unlikely]] {
        is_running_ = false; // a callback has forked
        wake();
        return;
    }
    if (link_end_) act_on_link_end();

    burst_ = nullptr;
    has_new_progress_ = false;
    if (link_ && !is_opening(life_)) run_or_abort([this] { feed_link(); });
    is_running_ = false;

    if (has_new_progress_ || !finished_.empty() || channel_->can_deliver()) {
        wake();
        return;
    }
    is_gathering_ = false;
    channel_->expect_more(false);
    if (!is_referenced_) {
        update_holding(); // the short cut would skip this
    } else if (is_open() && first_contact_.has_heard_peer() && !link_end_ && transfers_.is_idle()) {
        short_cut_ = channel_->short_cut_if_idle();
    }
    if (has_ended(life_)) run_last_callbacks();
}

void Connection::feed_link() {
    const bool is_closing = !is_open() || channel_->has_peer_closed();
    channel_->update_credit(is_closing);
    if (is_closing) advance_closing();
    post_waiting();
    collect_finished();
    if (!is_referenced_ && !is_closing) watch_work_on_its_way();
}

void Connection::collect_finished() {
    while (OperationPtr operation = channel_->take_finished()) {
        if (operation->kind == Kind::flush) {
            transfers_.add(std::move(operation)); // all earlier sends are out, so it goes on as a fence
            has_new_progress_ = true;
        } else {
            finished_.push(std::move(operation));
        }
    }
    while (OperationPtr operation = transfers_.take_finished()) {
        if (operation->kind == Kind::fetch) channel_->on_fetched();
        receipts_.note_finished(*operation);
        if (operation->is_from_user()) finished_.push(std::move(operation));
    }
}

/// Delivers small messages for as long as there are no callbacks to take turns with.
///
/// The answers to a burst are gathered from the first on, since one that went alone would cost a system call. Those to
/// its head go out early, so that the peer has work while this side does the rest.
void Connection::deliver_burst() {
    constexpr int head_size = 32;
    constexpr int max_messages = 256;
    ShortCut* const short_cut = channel_->short_cut();
    if (!short_cut || deliver_small_messages(*short_cut, head_size) < head_size) return;
    if (burst_ && short_cut->has_messages()) run_or_abort([this] { post_waiting(); });
    deliver_small_messages(*short_cut, max_messages - head_size);
}

inline int Connection::deliver_small_messages(ShortCut& short_cut, int max_count) {
    int count = 0;
    for (; count < max_count && finished_.empty() && !has_operations(); ++count) {
        BlockPtr message = short_cut.take_message();
        if (!message) break;
        if (!is_gathering_ && short_cut.has_messages()) {
            is_gathering_ = true;
            channel_->expect_more(true);
        }
        deliver(std::move(message));
    }
    return count;
}

void Connection::call_user() {
    deliver_burst();
    const auto collect = [this] {
        if (has_operations()) collect_finished();
    };
    const auto complete = [this] { call_first_callback(); };
    const auto deliver_one = [this] { return deliver_next(); };
    finished_.take_turns(collect, complete, deliver_one);
}

void Connection::call_first_callback() {
    queue_limits_.release(finished_.first());
    guard([this] { finished_.call_first(); });
}

bool Connection::deliver_next() {
    try {
        return deliver_next_or_throw();
    } catch (const Error& error) {
        abort(about_peer(error));
    } catch (const std::bad_alloc&) {
        abort_for_lack_of_memory();
    }
    return false;
}

inline bool Connection::deliver_next_or_throw() {
    if (receiver_.has_loan()) return deliver_loan();
    if (receiver_.lender()) {
        if (ask_for_loan()) return true;
    } else if (BlockPtr message = channel_->take_message()) {
        deliver(std::move(message));
        return true;
    }
    const std::optional<Immediate> immediate = channel_->take_immediate();
    if (immediate) deliver(*immediate);
    return immediate.has_value();
}

void Connection::deliver(const Immediate& immediate) {
    const auto heard = receiver_.on_immediate();
    if (heard) {
        guard([&] { (*heard)(immediate); });
    } else {
        drop(immediate);
    }
}

bool Connection::ask_for_loan() {
    const std::optional<std::size_t> size = channel_->size_to_place();
    if (!size) return false;
    const auto lender = receiver_.lender();
    std::optional<MutableBytes> memory;
    guard([&] { memory = lender->place(*size); });
    if (loop_->is_stopped()) return true;
    if (!memory) {
        set_paused(true);
        return true;
    }
    receiver_.keep_loan({lender, *memory, *size});
    if (memory->size() < *size) {
        throw Error(std::errc::message_size, "a message of " + describe_size(*size) + " does not fit the " +
                                                 describe_size(memory->size()) + " that recv_into was given");
    }
    channel_->place(memory->first(*size));
    deliver_loan();
    return true;
}

bool Connection::deliver_loan() {
    if (!channel_->take_placed()) return false;
    const Receiver::Loan loan = receiver_.take_loan();
    traffic_.count_received(loan.message_size);
    guard([&] { loan.lender->on_message({}, loan.memory.first(loan.message_size)); });
    return true;
}

/// A callback that captures its own endpoint must not outlive the connection, or neither would ever be freed.
bool Connection::takes_callbacks() const {
    return life_ != Life::closed && !loop_->is_stopped();
}

// In these three, the former callbacks are destroyed last, because their captures may do anything.

void Connection::recv(Receiver::OnMessage& on_message) {
    std::shared_ptr<Receiver::Lender> lender;
    Receiver::OnMessage callback = takes_callbacks() ? std::move(on_message) : nullptr;
    if (receiver_.try_swap(callback, lender)) update_delivery();
}

void Connection::recv_into(std::shared_ptr<Receiver::Lender> lender) {
    std::shared_ptr<Receiver::Lender> kept = takes_callbacks() ? std::move(lender) : nullptr;
    Receiver::OnMessage callback;
    if (receiver_.try_swap(callback, kept)) update_delivery();
}

void Connection::hear_immediates(std::shared_ptr<Receiver::OnImmediate> heard) {
    std::shared_ptr<Receiver::OnImmediate> kept = takes_callbacks() ? std::move(heard) : nullptr;
    receiver_.swap(kept);
}

void Connection::replace_on_message() {
    const Receiver::OnMessage former = receiver_.apply_replacement();
    update_delivery();
}

void Connection::set_paused(bool paused) {
    receiver_.set_paused(paused);
    update_delivery();
}

void Connection::update_delivery() {
    channel_->set_wanted(receiver_.wanted());
    if (channel_->can_deliver()) wake();
}

void Connection::check_alive() {
    if (!link_ || is_opening(life_) || description_.link.shares_memory) return;
    run_or_abort([this] { link_->check_alive(); });
    members_->schedule_alive_check();
}

bool Connection::has_unconfirmed_work() const {
    return outcome_.has_lost_work() || lacks_receipts();
}

Counters Connection::counters() const {
    Counters now = traffic_.counters();
    if (link_ && link_->facts().pins_memory) now.registered_bytes = link_->registered_bytes();
    channel_->add_to_counters(now);
    return now;
}

Link& Connection::link() const {
    if (!link_) throw Error(Errc::closed, "the endpoint is closed");
    return *link_;
}

Error Connection::about_peer(const Error& error) const noexcept try {
    // Whoever opens a connection knows better what to call it.
    if (is_opening(life_)) return error;
    return in_context("connection with " + description_.link.peer.to_string(), error);
} catch (const std::bad_alloc&) {
    return error;
}

} // namespace uvrdma::detail
