#include "simulation/moves/serving.hpp"

#include "simulation/moves/payloads.hpp"

namespace test {

namespace {

std::uint64_t time_until(std::uint64_t deadline) {
    return deadline - std::min(deadline, virtual_loop::now());
}

} // namespace

void Serving::on_call(Call call) {
    const heap::Shielded shielded;
    side_.enter_callback();
    CallRecord& record = side_.peer->calls.at(call.method());
    side_.peer->calls.note_served(record);
    side_.check_arrival(record.earliest, record.position);
    const Buffer& request = call.request();
    require(request.size() == record.size && is_pattern(request, record.request_seed()), "a request arrives whole");
    check_cancellation(call, record);
    check_time_left(call, record);
    const bool is_behind_input = side_.is_open() && looks_when_slow_ == side_.count_looks_at_input();
    require(!is_behind_input, "the library looks at its input after a slow handler");

    Dice& dice = side_.stage.dice;
    if (dice.one_in(2)) {
        call.on_cancel([this, &record, call, token = side_.stage.token](const Error&) { on_cancel(record); });
    }
    kept_.emplace(record.index, std::move(call));
    require(kept_.size() <= side_.calls.limits().max_open_calls, "no more calls are open than allowed");
    if (record.is_load) {
        answer(record);
        return;
    }
    if (dice.one_in(3)) take_time();
    if (dice.one_in(2)) side_.act();
    const bool can_answer = !side_.is_destroyed && kept_.contains(record.index);
    if (can_answer && (answers_at_once_ || dice.one_in(2))) answer(record);
    side_.improvise();
}

void Serving::check_cancellation(const Call& call, const CallRecord& record) const {
    if (call.is_cancelled()) {
        require(record.is_given_up() || !side_.is_undisturbed(), "no call is cancelled without a cause");
    } else {
        const bool has_cancel_arrived = record.cancel_number && *record.cancel_number < side_.count_within_reach();
        require(!has_cancel_arrived, "the cancels that have arrived are read before a handler starts");
    }
}

void Serving::check_time_left(const Call& call, const CallRecord& record) const {
    const std::optional<std::chrono::milliseconds> time_left = call.time_left();
    require(time_left.has_value() == (record.deadline != never), "the server sees the timeout");
    if (!time_left) return;
    const auto left = static_cast<std::uint64_t>(time_left->count());
    require(left >= time_until(record.deadline), "a call has no less time than its caller gives it");
    const std::uint64_t arrived_by = record.arrived_by.value_or(virtual_loop::now());
    require(left <= time_until(arrived_by + record.timeout), "a call's time runs from its arrival");
}

/// The calls that have arrived lose this time, although their handlers have yet to start.
void Serving::take_time() {
    const std::uint64_t within_reach = side_.count_within_reach();
    for (CallRecord* record : side_.peer->calls.open()) {
        const bool has_arrived = record->request_number && *record->request_number < within_reach;
        if (has_arrived && !record->arrived_by) record->arrived_by = virtual_loop::now();
    }
    virtual_loop::spend(1 + side_.stage.dice.size(3));
    if (side_.is_open()) looks_when_slow_ = side_.count_looks_at_input();
}

void Serving::on_cancel(CallRecord& record) {
    const heap::Shielded shielded;
    side_.enter_callback();
    require(record.is_given_up() || !side_.is_undisturbed(), "no call is cancelled without a cause");
    if (kept_.contains(record.index) && side_.stage.dice.one_in(2)) answer(record);
}

void Serving::answer_any() {
    if (kept_.empty()) return;
    const auto chosen = std::next(kept_.begin(), static_cast<std::ptrdiff_t>(side_.stage.dice.below(kept_.size())));
    answer(side_.peer->calls.at(chosen->first));
}

void Serving::answer_all() {
    answers_at_once_ = true;
    while (!kept_.empty()) answer_any();
}

void Serving::answer(CallRecord& record) {
    enum class Way { fail, drop, reply };
    Dice& dice = side_.stage.dice;
    const Way way = record.is_load ? Way::reply : static_cast<Way>(std::min<std::size_t>(dice.below(8), 2));
    const auto cause = static_cast<std::errc>(1 + dice.size(12));
    std::optional<Call> call = std::move(kept_.extract(record.index).mapped());
    const std::string bytes = pattern(record.reply_size(), record.reply_seed());
    Payload reply = make_payload(side_, bytes);

    CallRecord::Answer answer;
    if (side_.queue.is_refusing()) answer.failure = std::errc::no_buffer_space;
    if (way == Way::fail) answer.failure = cause;
    if (way == Way::drop) answer.failure = std::errc::io_error;
    // The callback of a cancelled call may be on its way, and keeps the call from being dropped until then.
    const bool is_queued = side_.is_open() && (way != Way::drop || !call->is_cancelled());
    const std::size_t failures_before = heap::failures();
    const auto give_answer = [&] {
        if (way == Way::reply) call->reply(std::move(reply));
        if (way == Way::fail) call->fail(cause, "no");
        call->on_cancel(nullptr);
        call.reset();
    };
    require(Stage::survives(give_answer), "an answer does not throw");
    answer.lacked_memory = heap::failures() != failures_before;
    if (is_queued) answer.position = side_.note_queued(&record.given_up_at);
    record.answer = answer;
}

} // namespace test
