#include "layers/calls/caller.hpp"

#include "base/errors.hpp"
#include "base/time.hpp"

#include <uv.h>

namespace uvrdma::detail {
namespace {

// What a waiting call takes beside its request, so that their number is bounded too.
constexpr std::size_t cost_of_waiting_call = 512;

NoticePtr make_settled_notice(Callback<void()>& on_settled) {
    if (!on_settled) return nullptr;
    return std::make_unique<CompletionNotice>([call = std::move(on_settled)](const Error&) mutable { call(); });
}

} // namespace

std::uint64_t Caller::call(std::uint32_t method, Payload& request, OnReply& done, CallOptions& options) {
    OwnCall call{.serial = ++last_serial_,
                 .method = method,
                 .done = std::make_unique<ReplyNotice>(std::move(done)),
                 .settled = make_settled_notice(options.on_settled)};
    const std::uint64_t now_ns = options.timeout ? uv_hrtime() : 0;
    if (options.timeout) {
        call.timeout = *options.timeout;
        call.deadline_ns = deadline_after(now_ns, call.timeout);
    }
    if (call.deadline_ns == now_ns) {
        end_unsent(call, explain_giving_up(call, std::errc::timed_out));
    } else if (const Error refusal = check(request.size())) {
        end_unsent(call, about(call, refusal));
    } else {
        start(call, request, now_ns);
    }
    return last_serial_;
}

void Caller::start(OwnCall& call, Payload& request, std::uint64_t now_ns) {
    if (call.deadline_ns != no_deadline && !timer_) {
        timer_ = std::make_unique<Timer>(line_.connection().loop(), [this] { end_overdue_calls(); });
    }
    wake_by(call.deadline_ns);
    if (waiting_.empty() && find_or_add_free_slot()) {
        send(call, request, now_ns);
    } else if (waiting_bytes_ < line_.limits().max_waiting_bytes) {
        add_waiting(call, request);
    } else {
        refuse_for_room(call);
    }
}

/// Why a call cannot start, or no error.
Error Caller::check(std::size_t size) const {
    if (has_ended_ || !line_.endpoint().is_open()) return {Errc::closed, "the endpoint is closed"};
    if (!line_.fits(size)) return line_.too_large("request", size);
    if (refusal_.expired()) return line_.check_order();
    return {std::errc::no_buffer_space,
            "it would overtake a call that was refused: wait for callbacks, or raise max_waiting_bytes"};
}

void Caller::refuse_for_room(OwnCall& call) {
    const std::size_t limit = line_.limits().max_waiting_bytes;
    const Error full(std::errc::no_buffer_space, std::to_string(waiting_.size()) +
                                                     " calls wait, and max_waiting_bytes is " + describe_size(limit) +
                                                     ": wait for callbacks, or raise it");
    call.done->refusal = std::make_shared<const bool>();
    refusal_ = call.done->refusal;
    end_unsent(call, about(call, full));
}

bool Caller::find_or_add_free_slot() {
    if (!free_ids_.empty()) return true;
    if (slots_.size() == line_.limits().max_open_calls) return false;
    free_ids_.reserve(std::bit_ceil(slots_.size() + 1));
    slots_.emplace_back();
    free_ids_.push_back(static_cast<std::uint16_t>(slots_.size() - 1));
    return true;
}

void Caller::send(OwnCall& call, Payload& request, std::uint64_t now_ns) {
    const std::uint16_t id = free_ids_.back();
    free_ids_.pop_back();
    const Trailer trailer{Trailer::Kind::request, id, call.method, time_on_wire(call.deadline_ns, now_ns)};
    slots_[id].call = std::move(call);
    ++awaited_slots_; // first, so that an unreferenced endpoint sees it
    slots_[id].request = line_.send(request, trailer, slots_[id].call.deadline_ns);
}

void Caller::add_waiting(OwnCall& call, Payload& request) {
    request.make_owned();
    const std::size_t cost = cost_of_waiting_call + request.size();
    // This entry joins the others last, so that a lack of memory leaves nothing behind.
    decltype(waiting_deadlines_) deadline{{call.deadline_ns, call.serial}};
    const std::uint64_t serial = call.serial;
    waiting_.emplace(serial, WaitingCall{std::move(call), std::move(request), cost});
    waiting_deadlines_.merge(deadline);
    waiting_bytes_ += cost;
    if (awaited_slots_ == 0) line_.connection().wake(); // it needs the loop again
}

Caller::WaitingCall Caller::take_waiting(WaitingCalls::iterator place) {
    WaitingCall taken = std::move(place->second);
    waiting_.erase(place);
    waiting_deadlines_.erase({taken.call.deadline_ns, taken.call.serial});
    waiting_bytes_ -= taken.cost;
    return taken;
}

void Caller::send_waiting() noexcept {
    while (!waiting_.empty() && line_.endpoint().is_open()) {
        bool has_slot = false;
        const Error lack_of_memory = failure_of([&] { has_slot = find_or_add_free_slot(); });
        if (!has_slot && !lack_of_memory) return;

        WaitingCall next = take_waiting(waiting_.begin());
        const std::uint64_t now_ns = uv_hrtime();
        if (lack_of_memory) {
            end_unsent(next.call, lack_of_memory);
        } else if (next.call.deadline_ns <= now_ns) {
            end_unsent(next.call, explain_giving_up(next.call, std::errc::timed_out));
        } else {
            send(next.call, next.request, now_ns);
        }
    }
}

// If a peer could answer what it has not read, it could make requests pile up here.
void Caller::note_answer(const Trailer& trailer) {
    const std::uint64_t request = trailer.id < slots_.size() ? std::exchange(slots_[trailer.id].request, 0) : 0;
    if (request == 0 || !line_.has_sent(request)) throw protocol_error("answered a call that was not made");
}

void Caller::deliver_answer(const Trailer& trailer, Buffer& body) {
    Slot& slot = slots_[trailer.id];
    const bool is_reply = trailer.kind == Trailer::Kind::reply && body.size() <= line_.limits().max_size;
    Error error;
    if (slot.call.done && !is_reply) error = about(slot.call, explain_answer(trailer, body));

    const ReplyNoticePtr notice = take_callback(slot);
    free_ids_.push_back(trailer.id);
    if (slot.call.settled) line_.tell_soon(std::move(slot.call.settled), {});
    send_waiting();
    if (notice) notice->done(error, is_reply ? std::move(body) : Buffer());
}

void Caller::cancel(std::uint64_t serial) noexcept {
    if (const auto place = waiting_.find(serial); place != waiting_.end()) {
        WaitingCall cancelled = take_waiting(place);
        end_unsent(cancelled.call, explain_giving_up(cancelled.call, std::errc::operation_canceled));
        return;
    }
    for (Slot& slot : slots_) {
        if (slot.call.done && slot.call.serial == serial) give_up(slot, std::errc::operation_canceled);
    }
}

// The timer is left alone when a call ends in time, so steady calls restart it only once in each timeout.
void Caller::wake_by(std::uint64_t deadline_ns) noexcept {
    if (deadline_ns >= timer_deadline_ns_ || !timer_) return;
    timer_deadline_ns_ = deadline_ns;
    timer_->start(time_until(deadline_ns, uv_hrtime()));
}

// The slots are few, so they are searched here, and a call that is answered in time pays for no index.
void Caller::end_overdue_calls() noexcept {
    const std::uint64_t now_ns = uv_hrtime();
    std::uint64_t next_ns = no_deadline;
    for (Slot& slot : slots_) {
        if (!slot.call.done) continue;
        if (slot.call.deadline_ns <= now_ns) {
            give_up(slot, std::errc::timed_out);
        } else {
            next_ns = std::min(next_ns, slot.call.deadline_ns);
        }
    }
    while (!waiting_deadlines_.empty() && waiting_deadlines_.begin()->first <= now_ns) {
        WaitingCall overdue = take_waiting(waiting_.find(waiting_deadlines_.begin()->second));
        end_unsent(overdue.call, explain_giving_up(overdue.call, std::errc::timed_out));
    }
    if (!waiting_deadlines_.empty()) next_ns = std::min(next_ns, waiting_deadlines_.begin()->first);
    timer_deadline_ns_ = no_deadline;
    wake_by(next_ns);
}

void Caller::fail_all(const Error& why) noexcept {
    for (Slot& slot : slots_) line_.tell_soon(take_callback(slot), why);
    while (!waiting_.empty()) {
        WaitingCall unsent = take_waiting(waiting_.begin());
        end_unsent(unsent.call, why);
    }
}

void Caller::end(const Error& why) noexcept {
    has_ended_ = true;
    timer_.reset();
    fail_all(why);
    for (Slot& slot : std::exchange(slots_, {})) line_.tell_soon(std::move(slot.call.settled), {});
    free_ids_.clear();
}

void Caller::end_unsent(OwnCall& call, const Error& why) noexcept {
    line_.tell_soon(std::move(call.done), why);
    line_.tell_soon(std::move(call.settled), {});
}

Caller::ReplyNoticePtr Caller::take_callback(Slot& slot) noexcept {
    if (slot.call.done) --awaited_slots_;
    return std::move(slot.call.done);
}

void Caller::give_up(Slot& slot, std::errc cause) noexcept {
    line_.tell_soon(take_callback(slot), explain_giving_up(slot.call, cause));
    const auto id = static_cast<std::uint16_t>(&slot - slots_.data());
    Payload nothing;
    line_.send(nothing, {Trailer::Kind::cancel, id, cause_to_wire(cause)});
}

Error Caller::explain_answer(const Trailer& trailer, const Buffer& body) const {
    if (trailer.kind == Trailer::Kind::reply) return line_.too_large("reply", body.size());
    const std::errc cause = cause_from_wire(trailer.number);
    const std::string why = printable(body.text().substr(0, Trailer::max_failure_text));
    return {cause, "the peer says: " + (why.empty() ? std::make_error_code(cause).message() : why)};
}

Error Caller::explain_giving_up(const OwnCall& call, std::errc cause) const noexcept {
    return or_no_memory([&] {
        const bool is_timeout = cause == std::errc::timed_out;
        return about(call, {cause, is_timeout ? "timed out after " + describe_time(call.timeout) : "cancelled"});
    });
}

Error Caller::about(const OwnCall& call, const Error& error) const noexcept try {
    return in_context("call of method " + std::to_string(call.method) + " on " + line_.endpoint().peer_address(),
                      error);
} catch (const std::bad_alloc&) {
    return error;
}

} // namespace uvrdma::detail
