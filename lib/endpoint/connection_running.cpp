#include "base/errors.hpp"
#include "endpoint/connection.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;
using Kind = Operation::Kind;

} // namespace

inline void Connection::deliver(BlockPtr message) {
    ++counters_.messages_received;
    counters_.bytes_received += message->size;
    delivering_ = true;
    guard([&] { on_message_(Internals::buffer(std::move(message))); });
    delivering_ = false;
    if (replace_on_message_) [[unlikely]]
        replace_on_message();
}

void Connection::replace_on_message() {
    replace_on_message_ = false;
    auto replacement = std::move(next_on_message_);
    recv(replacement);
}

void Connection::run() noexcept {
    running_ = true;
    if (is_settled_) {
        if (BlockPtr message = inbox_.take_small_message()) deliver(std::move(message));
    }
    if (!is_settled_ || !inbox_.is_empty() || framer_.owes_credit()) return do_chores();
    running_ = gathering_ = false;
    framer_.expect_more(false);
}

void Connection::do_chores() {
    is_settled_ = false;
    if (stage_ == Stage::opening) finish_opening();
    // What arrived before the end is delivered first, so that replies to it are not refused.
    call_user();
    if (link_end_) handle_end();

    link_progressed_ = false;
    if (link_ && stage_ != Stage::opening) run_or_abort([this] { feed_link(); });
    running_ = false;

    if (link_progressed_ || !finished_.empty() || inbox_.can_advance()) return wake();
    gathering_ = false;
    framer_.expect_more(false);
    is_settled_ = is_open() && is_framed() && may_post_ && !peer_closed_ && !link_end_ && outbox_.is_idle() &&
                  transfers_.is_idle() && framer_.is_idle() && inbox_.offers_taken() == 0;
    if (stage_ >= Stage::ended) finish();
}

void Connection::feed_link() {
    if (sizer_.has_wishes()) sizer_.grant_wishes();
    if (peer_closed_ || stage_ != Stage::open) {
        framer_.cancel_recalls();
        advance_closing();
    }
    pump();
    collect_finished();
}

// An idle endpoint posts at once. What follows is gathered until this connection next runs.
void Connection::kick() noexcept {
    if (!gathering_) {
        gathering_ = true;
        run_or_abort([this] { pump(); });
        framer_.expect_more(true);
    }
    wake();
}

void Connection::pump() {
    if (!may_post_) return;
    if (inbox_.offers_taken() != 0) {
        if (std::byte* body = framer_.append(RecordType::taken, taken_size)) {
            store<std::uint32_t>(body, inbox_.offers_taken());
            inbox_.clear_offers_taken();
        }
    }
    transfers_.pump(*link_);
    if (is_framed()) {
        outbox_.pump(transfers_.writes_posted());
        framer_.finish_turn();
    }
    link_->push();
}

void Connection::on_complete(WorkPtr work) {
    if (work->owner) --static_cast<Operation*>(work->owner)->pending;
    if (work->head_size != 0) {
        framer_.on_complete();
    } else {
        transfers_.on_complete(*work);
        if (is_answered(work->kind)) was_answered_ = true;
    }
    link_progressed_ = true;
    wake();
}

void Connection::collect_finished() {
    while (OperationPtr operation = outbox_.take_finished()) {
        if (operation->kind == Kind::flush) {
            transfers_.add(std::move(operation)); // it goes on as a fence
            link_progressed_ = true;
        } else {
            finished_.push(std::move(operation));
        }
    }
    while (OperationPtr operation = transfers_.take_finished()) route(std::move(operation));
}

void Connection::route(OperationPtr operation) {
    const std::size_t size = operation->bytes.size();
    if (operation->kind == Kind::fetch) inbox_.on_fetched();
    if (operation->kind == Kind::read) counters_.bytes_read += size;
    if (operation->kind == Kind::write) counters_.bytes_written += size;
    if (operation->kind == Kind::send) {
        ++counters_.messages_sent;
        counters_.bytes_sent += size;
    }
    if (operation->is_users()) finished_.push(std::move(operation));
}

void Connection::call_user() {
    finished_.take_turns([this] { collect_finished(); }, [this] { call_back(); }, [this] { return deliver_message(); });
}

void Connection::call_back() {
    const Operation& operation = finished_.first();
    queued_bytes_ -= operation.charge;
    if (operation.kind == Kind::flush && operation.charge != 0) --flushes_;
    guard([this] { finished_.call_first(); });
}

bool Connection::deliver_message() {
    BlockPtr message;
    try {
        message = inbox_.take_message();
    } catch (const Error& error) {
        abort(about_peer(error));
    } catch (const std::bad_alloc&) {
        abort_for_lack_of_memory();
    }
    if (!message) return false;
    deliver(std::move(message));
    return true;
}

void Connection::recv(Callback<void(Buffer)>& on_message) {
    // A callback that captures its own endpoint must not outlive the connection, or neither would ever be freed.
    auto kept = stage_ == Stage::closed || loop_->is_stopped() ? nullptr : std::move(on_message);
    if (delivering_) {
        replace_on_message_ = true;
        std::swap(next_on_message_, kept);
    } else {
        std::swap(on_message_, kept);
        update_delivery();
    }
}

void Connection::set_paused(bool paused) {
    paused_ = paused;
    update_delivery();
}

void Connection::update_delivery() {
    inbox_.set_wanted(on_message_ && !paused_);
    if (inbox_.can_advance()) wake();
}

void Connection::check_alive() {
    if (!link_ || stage_ == Stage::opening) return;
    run_or_abort([this] { link_->check_alive(transfers_.peers_landmark); });
    session_->schedule_alive_check();
}

} // namespace uvrdma::detail
