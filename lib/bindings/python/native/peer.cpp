#include "peer.hpp"

#include "convert.hpp"
#include "hooks.hpp"

#include <uvrdma/layer.hpp>

#include <algorithm>

namespace uvrdma::python {
namespace {

// Up to this size, a copy is cheaper than waiting until the library has let go of the memory.
constexpr std::size_t max_copied_size = std::size_t{64} << 10;

// So many sends after a message count as its answers. It is small, so that a program which only sends hears of the end.
constexpr int max_answers = 16;

bool is_lent_in_place(const Loan& loan) {
    return loan.is_changeable() && loan.bytes().size() > max_copied_size;
}

void copy_to_caller(const Pending& read, std::span<const Segment> filled) {
    for (const Segment& segment : filled) {
        const auto part = std::span(read.stand_in).subspan(segment.local, segment.size);
        std::ranges::copy(part, read.loan.writable_bytes().subspan(segment.local).begin());
    }
}

} // namespace

PeerPtr Peer::adopt(const DriverPtr& driver, const Endpoint& endpoint, const PlainRoomPtr& plain_room,
                    const SessionLog& log, Callback<void()> on_end) {
    auto peer = std::make_shared<Peer>(driver, endpoint, plain_room, log, std::move(on_end));
    layering::LayerAccess::admit_all(endpoint);
    endpoint.on_close(WithGil([peer](const Error& error) { peer->on_close(error); }));
    // The plain protocol has no flow control, and no calls for which the messages might be meant.
    if (endpoint.protocol() == Protocol::plain) peer->mailbox_->open();
    return peer;
}

Peer::Peer(const DriverPtr& driver, const Endpoint& endpoint, const PlainRoomPtr& plain_room, const SessionLog& log,
           Callback<void()> on_end)
    : driver_(driver), endpoint_(endpoint), mailbox_(std::make_shared<Mailbox>(driver, endpoint, plain_room)),
      ending_(driver), lost_work_(std::make_shared<LostWork>(driver, log, endpoint.peer_address())),
      on_end_(std::move(on_end)) {}

py::object Peer::recv() {
    const Driver::Entry entry(*driver_, Driver::Entry::WithoutLoopCheck());
    require_messages();
    if (py::object message = mailbox_->take()) {
        answers_left_ = max_answers;
        return message;
    }
    if (is_over()) {
        throw_if_failed();
        lost_work_->log_drops_unless_heard();
        return py::none();
    }
    driver_->require_own_loop();
    mailbox_->open();
    return mailbox_->receivers().add();
}

void Peer::throw_closed() {
    lost_work_->note_end_heard();
    throw Error(Errc::closed, "the connection with " + endpoint_.peer_address() + " is closed");
}

py::object Peer::send(py::handle message) {
    const Driver::Entry entry(*driver_);
    Loan loan = Loan::to_read(message, "the message");
    require_messages();
    const bool is_answer = count_answer();
    const bool fits = loan.bytes().size() <= endpoint_.max_message_size();
    const bool may_drop = is_answer && fits;
    if (!fits || !endpoint_.is_open() || is_lent_in_place(loan)) {
        if (may_drop && has_failed() && try_drop_answer(ending_.outcome().value_or(Error()))) return py::none();
        return submit(std::move(loan), [&](const PendingPtr& sender) {
            endpoint_.send(lend_to_read(sender), send_completion(sender, may_drop));
            mailbox_->begin_send();
        });
    }
    if (has_room_for(loan.bytes().size())) {
        send_and_keep(loan, {});
        return py::none();
    }
    return submit({}, [&](const PendingPtr& sender) {
        send_and_keep(loan, send_completion(sender, may_drop));
        mailbox_->begin_send();
        finish_at_drain(sender);
    });
}

bool Peer::try_send_at_once(py::handle bytes) {
    if (!PyBytes_CheckExact(bytes.ptr()) || !driver_->is_own_loop_running()) return false;
    const Driver::Entry entry(*driver_, Driver::Entry::WithoutLoopCheck());
    const std::span<const std::byte> message = room_in(bytes);
    const bool is_small = message.size() <= std::min(max_copied_size, endpoint_.max_message_size());
    if (!is_small || calls_ || !endpoint_.is_open() || !has_room_for(message.size())) return false;
    endpoint_.send(message);
    lost_work_->note_work();
    count_answer();
    return true;
}

/// Returns whether this send counts as an answer to the last message.
bool Peer::count_answer() {
    if (answers_left_ == 0) return false;
    --answers_left_;
    return true;
}

/// If the send raised, a loop that answers each message would never take those that came before the end.
bool Peer::try_drop_answer(const Error& cause) {
    if (endpoint_.is_open() || is_ended_by_program_ || driver_->is_stopped()) return false;
    if (mailbox_->is_empty() && !endpoint_.has_unread_messages()) return false;
    lost_work_->note_dropped_send(cause);
    return true;
}

/// If so, `drain` would be done at once.
bool Peer::has_room_for(std::size_t size) const {
    return endpoint_.queued_bytes() + size <= endpoint_.max_queued_bytes() / 2;
}

/// Copies a small message, and takes over the loan of a large one. `done` may be empty.
void Peer::send_and_keep(Loan& message, Completion done) {
    lost_work_->note_work();
    if (message.bytes().size() <= max_copied_size) {
        endpoint_.send(message.bytes(), std::move(done));
        return;
    }
    const PendingPtr keeper = driver_->add();
    keeper->loan = std::move(message);
    auto release = [self = shared_from_this(), keeper, done = std::move(done)](const Error& error) mutable {
        self->driver_->finish(keeper);
        if (done) {
            done(error);
        } else {
            self->note_unawaited_send(error);
        }
    };
    endpoint_.send(layering::LayerAccess::kept_by_callback(keeper->loan.bytes()), WithGil(std::move(release)));
}

Completion Peer::send_completion(const PendingPtr& sender, bool may_drop) {
    return WithGil([self = shared_from_this(), sender, may_drop](const Error& error) {
        self->mailbox_->end_send();
        if (sender->is_finished) {
            self->note_unawaited_send(error);
            return;
        }
        const bool is_dropped = error && may_drop && self->try_drop_answer(error);
        self->finish(sender, is_dropped ? Error() : error);
    });
}

/// The send's own callback may come first. That keeps other operations from starving it, and tells it of any end.
void Peer::finish_at_drain(const PendingPtr& sender) {
    if (senders_.empty()) {
        endpoint_.drain(WithGil([self = shared_from_this()](const Error& error) {
            for (const PendingPtr& waiting : std::exchange(self->senders_, {})) {
                if (!error) self->driver_->finish(waiting);
            }
        }));
    }
    senders_.push_back(sender);
    while (senders_.size() > 1 && senders_.front()->is_finished) senders_.pop_front();
}

void Peer::note_unawaited_send(const Error& error) {
    if (!lost_send_) lost_send_ = error;
}

py::object Peer::submit(Loan loan, Start start, py::object target) {
    throw_if_failed();
    const PendingPtr pending = driver_->add_watched_future();
    py::object future = pending->future;
    const bool is_lent = is_lent_in_place(loan);
    pending->loan = std::move(loan);
    pending->target = std::move(target);
    try {
        start(pending);
    } catch (const std::bad_alloc&) {
        driver_->finish(pending, {std::errc::not_enough_memory, "out of memory"});
    }
    if (is_lent) note_loan(future); // it comes last, since a signal handler in it may end everything
    return future;
}

Borrowed<const std::byte> Peer::lend_to_read(const PendingPtr& pending) {
    lost_work_->note_work();
    const std::span<const std::byte> bytes = pending->loan.bytes();
    if (!pending->loan.is_changeable()) return {bytes};
    const std::span<std::byte> lent = lend_to_fill(pending).bytes;
    if (!is_lent_in_place(pending->loan)) std::ranges::copy(bytes, lent.begin());
    return {lent};
}

Borrowed<std::byte> Peer::lend_to_fill(const PendingPtr& pending) {
    if (!is_lent_in_place(pending->loan)) {
        pending->stand_in.resize(pending->loan.bytes().size());
        return {pending->stand_in};
    }
    pending->on_unwanted = [self = shared_from_this(), pending] {
        if (!pending->is_finished) self->take_back_loan();
    };
    return {pending->loan.writable_bytes()};
}

/// The end is set here, because the library's `on_close` comes only once the program has received every message.
void Peer::take_back_loan() {
    note_own_end();
    endpoint_.abort_operations();
    ending_.set({std::errc::connection_aborted,
                 "connection with " + endpoint_.peer_address() +
                     ": aborted, because an operation was cancelled while it used a buffer of over 64 KiB"});
}

Completion Peer::completion(const PendingPtr& pending, std::span<const Segment> filled) {
    std::vector<Segment> copied;
    if (!pending->stand_in.empty()) copied.assign(filled.begin(), filled.end());
    return WithGil([self = shared_from_this(), pending, copied = std::move(copied)](const Error& error) {
        if (!error && !pending->is_given_up) copy_to_caller(*pending, copied);
        self->finish(pending, error);
    });
}

Completion Peer::completion_with_room(const PendingPtr& pending) {
    return WithGil([self = shared_from_this(), pending](const Error& error) {
        if (error || self->has_room_for(0)) {
            self->finish(pending, error);
            return;
        }
        pending->on_unwanted = {}; // the library has let go of the buffer
        self->endpoint_.drain(WithGil([self, pending](const Error& end) {
            self->finish(pending, end == Errc::closed ? Error() : end); // a close still sends the notice
        }));
    });
}

void Peer::finish(const PendingPtr& pending, const Error& error) {
    const bool tells_of_end = error && !endpoint_.is_open() && !pending->is_given_up;
    if (tells_of_end) lost_work_->note_end_heard();
    if (tells_of_end && error != Errc::closed) lost_work_->note_failure_heard();
    if (endpoint_.queued_bytes() == 0 && !endpoint_.has_unconfirmed_work()) lost_work_->note_work_confirmed();
    const bool is_aborted = error == std::errc::connection_aborted;
    driver_->finish(pending, is_aborted && has_failed() ? ending_.outcome().value_or(error) : error);
}

void Peer::throw_if_failed() {
    if (!has_failed()) return;
    lost_work_->note_failure_heard();
    ending_.throw_if_failed();
}

void Peer::start_calls(const CallLimits& limits) {
    if (calls_) throw std::runtime_error("this endpoint has a Calls already");
    if (mailbox_->is_used() && endpoint_.protocol() != Protocol::plain) {
        throw std::runtime_error("make the Calls before the first recv, which may have taken messages that are calls");
    }
    calls_.emplace(endpoint_, limits);
}

void Peer::require_messages() const {
    if (calls_) throw std::runtime_error("the messages of this endpoint belong to its Calls");
}

void Peer::keep_handler(PendingPtr subscription) {
    if (call_handler_) driver_->finish(call_handler_);
    call_handler_ = std::move(subscription);
    if (call_handler_ && ending_.outcome()) keep_handler(nullptr);
}

void Peer::close() {
    const Driver::Entry entry(*driver_);
    note_own_end();
    if (is_over()) {
        lost_work_->log_drops_unless_heard();
        return;
    }
    mailbox_->clear();
    endpoint_.close();
}

void Peer::close_from_any_thread() {
    note_own_end();
    driver_->run_on_thread([endpoint = endpoint_] { endpoint.close(); });
}

void Peer::abort() {
    const Driver::Entry entry(*driver_);
    note_own_end();
    abort_from_any_thread();
}

void Peer::abort_from_any_thread() {
    if (is_over()) {
        lost_work_->log_drops_unless_heard();
        return;
    }
    note_own_end();
    if (!has_failed()) {
        is_aborted_ = true;
        lost_work_->note_end();
    }
    mailbox_->clear();
    driver_->run_on_thread([endpoint = endpoint_] { endpoint.abort(); });
}

py::object Peer::wait_closed() {
    const Driver::Entry entry(*driver_);
    if (!is_aborted_) throw_if_failed();
    return ending_.wait();
}

void Peer::on_close(const Error& error) {
    has_library_closed_ = true;
    lost_work_->note_end();
    ending_.set(error ? error : lost_send_);
    mailbox_->receivers().wake_all();
    keep_handler(nullptr);
    if (on_end_) std::exchange(on_end_, {})();
    if (is_ended_by_program_) lost_work_->log_drops_unless_heard();
    const bool is_work_open = !is_aborted_ && (lost_send_ || endpoint_.has_unconfirmed_work());
    if (is_work_open && has_failed()) lost_work_->log_failure_unless_heard(ending_.outcome().value_or(Error()));
}

} // namespace uvrdma::python
