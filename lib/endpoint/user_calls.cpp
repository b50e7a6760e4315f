#include "endpoint/user_calls.hpp"

namespace uvrdma::detail {
namespace {

/// The other refusals follow from the call itself, so a caller can know of them in advance.
bool lacked_room(const Operation& refused) {
    if (refused.error == std::errc::no_buffer_space) return true;
    return refused.error == std::errc::not_enough_memory && refused.kind != Operation::Kind::read;
}

} // namespace

void UserCalls::add_due(NoticePtr notice) noexcept {
    due_.push(std::move(notice));
    ++due_count_;
}

void UserCalls::finish(OperationPtr operation) {
    operation->release_registrations();
    add_due(std::move(operation));
}

void UserCalls::fail_all(OperationQueue unfinished, const Error& error) {
    if (const auto watcher = std::exchange(end_watcher_, {}).lock()) watcher->on_link_gone();
    while (!unfinished.empty()) {
        OperationPtr operation = unfinished.pop();
        if (!operation->is_from_user()) continue;
        operation->error = error;
        if (!operation->has_callback()) {
            outcome_.note(error);
            outcome_.note_lost_work();
        }
        finish(std::move(operation));
    }
}

void UserCalls::abandon_all(OperationQueue unfinished) {
    while (!unfinished.empty()) {
        OperationPtr operation = unfinished.pop();
        if (operation->kind == Operation::Kind::send) outcome_.note_lost_work();
        finish(std::move(operation));
    }
}

void UserCalls::refuse(OperationPtr operation) noexcept {
    if (loop_.is_stopped()) return;
    if (!operation->has_callback()) {
        fail_without_callback(operation->error);
        return;
    }
    const bool holds_back_others = lacked_room(*operation);
    NoticePtr notice = slim_down(std::move(operation));
    if (loop_.is_stopped()) return; // the destructor of a payload may do anything
    if (holds_back_others) limits_.note_refusal(*notice);
    const Error error = notice->error;
    run_soon(std::move(notice), error);
}

/// Refusals come as fast as the user can make calls. So one keeps only its callback, and shares its text with the last.
NoticePtr UserCalls::slim_down(OperationPtr refused) const noexcept {
    if (!refused->done) return refused;
    NoticePtr notice;
    const Error lack_of_memory =
        failure_of([&] { notice = std::make_unique<CompletionNotice>(std::move(refused->done)); });
    if (lack_of_memory) return refused;
    const Error& error = refused->error;
    const Notice* last = due_.back();
    const bool is_repeated = last && last->error.code() == error.code() && last->error.message() == error.message();
    notice->error = is_repeated ? last->error : error;
    return notice;
}

void UserCalls::fail_without_callback(const Error& error) noexcept {
    if (is_over_) {
        log_loss(error);
        return;
    }
    outcome_.note(error);
    outcome_.note_lost_work();
    if (owner_.is_open()) {
        owner_.close_after_loss();
    } else {
        loop_.log(error, Urgency::routine); // the end is still to be told, with its first cause
    }
}

void UserCalls::run_soon(NoticePtr notice, const Error& error) noexcept {
    if (!notice || loop_.is_stopped()) return;
    notice->error = error;
    add_due(std::move(notice));
    ++unstarted_count_;
    owner_.wake();
}

void UserCalls::drain(Completion& done) {
    if (!done) throw Error(std::errc::invalid_argument, "drain needs a callback");
    loop_.require_usable();
    if (loop_.is_stopped()) return;
    const Error refusal = limits_.check_count(drain_count_, "drains");
    NoticePtr notice = std::make_unique<CompletionNotice>(std::move(done));
    if (refusal) {
        run_soon(std::move(notice), owner_.about(refusal));
        return;
    }
    drains_.push(std::move(notice));
    ++drain_count_;
    owner_.wake();
}

/// What never started is told all at once, so that it cannot pile up, and no arrival comes between two refusals.
std::size_t UserCalls::call_due() noexcept {
    const std::size_t max_calls = std::min(due_count_, calls_per_turn + std::exchange(unstarted_count_, 0));
    std::size_t calls = 0;
    for (; calls < max_calls && !due_.empty(); ++calls) {
        const NoticePtr notice = due_.pop();
        --due_count_;
        limits_.release(*notice);
        call(*notice);
    }
    // Each may fill the queue again, and the others then keep their places.
    const std::size_t end = calls + std::min(drain_count_, calls_per_turn);
    for (; calls < end && is_drain_due(); ++calls) call_drain();
    return calls;
}

void UserCalls::call_drain() noexcept {
    const NoticePtr notice = drains_.pop();
    --drain_count_;
    if (!owner_.is_open()) {
        const auto closed = [this] { return owner_.about({Errc::closed, "it is closed"}); };
        notice->error = outcome_.error() ? outcome_.error() : or_no_memory(closed);
    }
    call(*notice);
}

void UserCalls::call(Notice& notice) noexcept {
    guard([&] { notice.call(); });
    if (loop_.is_stopped()) drop_callbacks(); // a session that is destroyed knows only of its members
}

void UserCalls::abort_with_escaped(const Error& error) noexcept {
    if (!is_over_) outcome_.note_logged(error);
    log_loss(error);
    owner_.abort(error);
}

void UserCalls::on_close(Completion& closed) {
    if (loop_.is_stopped()) return;
    const Completion former = std::exchange(on_close_, std::move(closed)); // its captures may own the owner
    if (is_over_) owner_.wake();
}

void UserCalls::call_on_close() noexcept {
    Completion closed = std::move(on_close_);
    if (closed && !loop_.is_stopped()) guard([&] { closed(outcome_.error()); });
}

void UserCalls::drop_callbacks() noexcept {
    // Each is taken out before any is destroyed, because their captures may call the owner.
    const Fifo<Notice> due = std::move(due_);
    const Fifo<Notice> drains = std::move(drains_);
    const Completion on_close = std::move(on_close_);
    due_count_ = 0;
    drain_count_ = 0;
    limits_.forget_all();
}

} // namespace uvrdma::detail
