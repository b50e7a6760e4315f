#include "simulation/moves/calling.hpp"

#include "simulation/moves/payloads.hpp"

namespace test {

void Calling::call() {
    Dice& dice = side_.stage.dice;
    CallRecord record{.size = side_.stage.draw_size()};
    CallOptions options;
    if (dice.one_in(2)) {
        record.timeout = dice.size(8);
        record.deadline = virtual_loop::now() + record.timeout;
        record.given_up_at = record.deadline;
        options.timeout = std::chrono::milliseconds(record.timeout);
    }
    if (dice.one_in(2)) {
        options.on_settled = [this, index = side_.calls.count(), calls = calls_, token = side_.stage.token] {
            on_settled(side_.calls.at(index));
        };
        record.awaits_settling = true;
    }
    start(std::move(record), std::move(options), 0);
}

void Calling::call_steadily(std::size_t count) {
    if (count != 0) start({.is_load = true}, {}, count - 1);
}

void Calling::start(CallRecord record, CallOptions options, std::size_t calls_to_follow) {
    record.index = side_.calls.count();
    record.earliest = side_.next_place();
    record.is_refused = side_.queue.is_refusing() || !side_.is_open();
    record.may_lack_room = side_.calls.may_lack_room();
    Callback<void(const Error&, Buffer)> done = [this, index = record.index, began = side_.clock.now(), calls_to_follow,
                                                 calls = calls_,
                                                 token = side_.stage.token](const Error& error, Buffer reply) {
        const heap::Shielded shielded;
        CallRecord& ended = side_.calls.at(index);
        on_done(ended, error, reply);
        if (!error) side_.note_round_trip(began);
        if (!error) call_steadily(calls_to_follow);
        if (!ended.is_load) side_.improvise();
    };
    const std::string bytes = pattern(record.size, record.request_seed());
    Payload request = make_payload(side_, bytes);
    const std::uint64_t started = side_.count_started();
    const auto make_call = [&] {
        record.ticket = calls_.call(record.index, std::move(request), std::move(done), std::move(options));
    };
    if (!Stage::survives(make_call)) return;
    if (side_.count_started() != started) record.request_number = started;
    if (record.awaits_settling) ++unsettled_;
    awaited_.push_back(&side_.calls.add(record));
    place_sent_calls();
}

void Calling::place_sent_calls() {
    if (!side_.is_open()) return;
    for (CallRecord* call : side_.calls.find_newly_sent(side_.peer->order)) call->position = side_.note_queued();
}

void Calling::cancel() {
    const std::uint32_t count = side_.calls.count();
    if (count == 0) return;
    const auto age = static_cast<std::uint32_t>(side_.stage.dice.below(std::min(count, 10U)));
    CallRecord& call = side_.calls.at(count - 1 - age);
    call.is_cancelled = true;
    call.given_up_at = std::min(call.given_up_at, virtual_loop::now());
    const std::uint64_t started = side_.count_started();
    require(Stage::survives([&] { call.ticket.cancel(); }), "cancel does not throw");
    if (side_.count_started() != started) call.cancel_number = started;
}

void Calling::on_done(CallRecord& call, const Error& error, const Buffer& reply) {
    side_.enter_callback();
    require(!call.is_done, "a call's callback runs once");
    // A handler may fail with any cause, so only the text tells whose failure it is.
    if (!error || contains(error.message(), "the peer says")) {
        check_answer(call, error, reply);
        side_.calls.note_still_waiting(side_.next_place());
        call.is_released = true;
    } else {
        check_own_failure(call, error);
    }
    call.is_done = true;
    std::erase(awaited_, &call);
    place_sent_calls();
}

void Calling::check_answer(const CallRecord& call, const Error& error, const Buffer& reply) {
    require(!call.is_cancelled, "no answer comes after a cancel");
    if (!call.answer || !call.answer->position) fail("only an answer that was given arrives");
    const CallRecord::Answer& answer = *call.answer;
    side_.check_arrival(*call.answer->position);
    if (error && answer.lacked_memory) return;
    if (answer.failure == std::errc::no_buffer_space) {
        require(error == std::errc::no_buffer_space, "a reply behind a refusal arrives as no_buffer_space");
    } else if (answer.failure) {
        require(error.code() == std::make_error_code(*answer.failure), "a handler's errno arrives unchanged");
    } else {
        const bool is_whole = reply.size() == call.reply_size() && is_pattern(reply, call.reply_seed());
        require(!error && is_whole, "a call gets its own reply");
    }
}

void Calling::check_own_failure(const CallRecord& call, const Error& error) {
    if (error == std::errc::no_buffer_space && side_.is_open() && !call.is_refused) side_.calls.note_lack_of_room(call);
    const bool has_cause = (error == std::errc::timed_out && virtual_loop::now() >= call.deadline) ||
                           (error == std::errc::operation_canceled && call.is_cancelled) ||
                           (error == std::errc::no_buffer_space && (call.is_refused || call.may_lack_room)) ||
                           (error == Errc::closed && !side_.is_undisturbed());
    require(has_cause || side_.stage.stormy, "no call fails without a cause");
}

void Calling::on_settled(CallRecord& call) {
    const heap::Shielded shielded;
    side_.enter_callback();
    require(std::exchange(call.awaits_settling, false) && call.is_done, "a call settles once, after its callback");
    require(!call.was_served || call.answer || !side_.is_open(), "a call settles only when the server is done with it");
    --unsettled_;
    call.is_released = true;
    place_sent_calls();
    side_.improvise();
}

void Calling::check_nothing_is_due() const {
    if (heap::failures() != 0) return;
    for (const CallRecord* call : awaited_) {
        const bool is_due = call->is_cancelled || call->is_refused || virtual_loop::now() > call->deadline;
        require(!is_due, "a timeout, a cancel or a refusal waits for nothing");
    }
}

} // namespace test
