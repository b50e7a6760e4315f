#include "simulation/moves/operations.hpp"

#include "endpoint/connection.hpp"

namespace test {

namespace {

using Kind = Operations::Kind;

Lane lane_of(Kind kind) {
    return kind == Kind::send || kind == Kind::flush ? Lane::messages : Lane::memory;
}

} // namespace

std::size_t Operations::look_at_queue() {
    const std::size_t queued = side_.count_queued_bytes();
    if (queued == 0) side_.queue.note_empty();
    return queued;
}

bool Operations::start(Plan plan, const std::function<void(Completion)>& call) {
    const QueueModel::Id id = ++last_id_;
    Completion done = [this, id, token = side_.stage.token](const Error& error) { on_completion(id, error); };
    const bool was_open = side_.is_open();
    const std::size_t queued_before = look_at_queue();
    const std::size_t failures_before = heap::failures();
    const bool has_returned = Stage::survives([&] { call(std::move(done)); });
    const std::size_t queued = side_.count_queued_bytes();
    if (!has_returned) {
        require(queued == queued_before, "a call that throws has started nothing");
        return false;
    }

    Fate fate = Fate::admitted;
    if (queued > queued_before) {
        require(was_open, "a closed endpoint refuses operations");
        require(!side_.queue.is_refusing(), "nothing overtakes a refusal");
        require(plan.kind == Kind::flush || side_.queue.may_have_room(), "a full queue refuses operations");
        note_admission(plan, id);
    } else {
        fate = explain_refusal(plan, id, heap::failures() != failures_before);
    }
    const std::uint64_t last_round = side_.clock.last_round(lane_of(plan.kind), queued);
    pending_.emplace(id, Pending{std::move(plan), fate, side_.clock.now(), last_round});
    return fate == Fate::admitted;
}

/// One that has ended the connection counts as admitted: it may have gone out, and nothing can follow it.
bool Operations::start_without_callback(const Plan& plan, const std::function<void()>& call) {
    const std::size_t queued_before = look_at_queue();
    const std::size_t failures_before = heap::failures();
    require(Stage::survives(call), "an operation with no callback does not throw");
    if (!side_.is_open()) {
        const bool has_cause = !side_.queue.must_have_room() || heap::failures() != failures_before;
        require(has_cause, "only a full queue refuses operations");
        return true;
    }
    require(!side_.queue.is_refusing(), "nothing overtakes a refusal");
    // A small message may go straight into a frame.
    if (side_.count_queued_bytes() == queued_before) return true;
    require(side_.queue.may_have_room(), "a full queue refuses operations");
    note_admission(plan, std::nullopt);
    return true;
}

void Operations::note_admission(const Plan& plan, std::optional<QueueModel::Id> id) {
    side_.queue.add(id, lane_of(plan.kind), plan.held);
    if (plan.notice_size) side_.queue.add(std::nullopt, Lane::messages, {*plan.notice_size, *plan.notice_size});
}

Operations::Fate Operations::explain_refusal(const Plan& plan, QueueModel::Id id, bool lacked_memory) {
    if (!side_.is_open()) return Fate::closed;
    if (plan.kind == Kind::read_out_of_range) return Fate::out_of_range;
    if (lacked_memory) {
        // A read that finds no memory holds nothing back, and only the library knows yet whether it found room.
        const auto& limits = detail::Internals::connection(side_.endpoint).user_calls().limits();
        if (plan.kind != Kind::read || limits.is_refusing()) side_.queue.note_refusal(id);
        return Fate::lacks_memory;
    }
    const bool has_cause = plan.kind == Kind::flush ? side_.queue.is_refusing() : !side_.queue.must_have_room();
    require(has_cause, "only a full queue refuses operations");
    side_.queue.note_refusal(id);
    return Fate::lacks_room;
}

bool Operations::hand_over(Plan plan, std::string bytes, const std::function<void(Parts, Completion)>& call) {
    Dice& dice = side_.stage.dice;
    // With no callback, a refusal ends the connection.
    const bool dares = side_.queue.must_have_room() || (side_.stage.stormy && dice.one_in(10));
    const bool has_callback = !side_.is_open() || !dares || !dice.one_in(3);
    const auto loan = std::make_shared<std::string>(std::move(bytes));
    Parts parts = make_parts(side_, *loan, has_callback, plan.held);
    if (!has_callback) return start_without_callback(plan, [&] { call(std::move(parts), nullptr); });
    plan.then = [loan](const Error& /*error*/) {
        loan->assign(loan->size(), '?');
        return false;
    };
    return start(std::move(plan), [&](Completion done) { call(std::move(parts), std::move(done)); });
}

void Operations::on_completion(QueueModel::Id id, const Error& error) {
    const heap::Shielded shielded;
    side_.enter_callback();
    count_overtaker();
    const auto entry = pending_.extract(id);
    require(!entry.empty(), "a callback runs once");
    const Pending& operation = entry.mapped();
    side_.queue.note_callback(id);
    check_result(operation, error);
    if (!operation.plan.then || !operation.plan.then(error)) side_.improvise();
}

void Operations::check_result(const Pending& operation, const Error& error) {
    switch (operation.fate) {
    case Fate::admitted: require(!error || side_.stage.stormy, "nothing fails without a cause"); break;
    case Fate::closed: require(error == Errc::closed, "a closed endpoint refuses operations"); break;
    case Fate::out_of_range: require(error == std::errc::result_out_of_range, "a read must fit its key"); break;
    case Fate::lacks_room: require(error == std::errc::no_buffer_space, "a refusal for room says so"); break;
    case Fate::lacks_memory: require(static_cast<bool>(error), "what was not started fails"); break;
    }
    if (error) return;
    const Kind kind = operation.plan.kind;
    side_.clock.check_in_time(lane_of(kind), operation.last_round);
    if (kind != Kind::send && kind != Kind::write) side_.note_round_trip(operation.began);
}

void Operations::count_overtaker() {
    const std::uint64_t next = side_.endpoint.counters().messages_received;
    if (std::exchange(overtaken_, next) != next) overtakers_ = 0;
    overtakers_ = side_.has_ready_message() ? overtakers_ + 1 : 0;
    require(overtakers_ <= max_overtakers, "a ready message does not wait for long");
}

void Operations::flush(std::function<bool(const Error&)> then) {
    const auto check = [this, before = side_.next_place(), then = std::move(then)](const Error& error) {
        if (!error) {
            require(side_.peer->memory.has_writes(before.writes), "after a flush the peer has the earlier writes");
            side_.flushed_items = before.items;
            side_.peer->check_flushed_items();
        }
        return then && then(error);
    };
    start({.kind = Kind::flush, .then = check}, [this](Completion done) { side_.endpoint.flush(std::move(done)); });
}

void Operations::drain(std::function<void()> then) {
    Completion done = [this, then = std::move(then), token = side_.stage.token](const Error& error) mutable {
        const heap::Shielded shielded;
        side_.enter_callback();
        require(std::exchange(token, {}) != nullptr, "a callback runs once");
        --drains_;
        require(!error == side_.is_open(), "drain fails just if the endpoint is no longer open");
        require(error || side_.queue.may_be_half_empty(), "drain waits until the queue is at most half full");
        if (!error && then) then();
        side_.improvise();
    };
    if (Stage::survives([&] { side_.endpoint.drain(std::move(done)); })) ++drains_;
}

bool Operations::awaits_memory_operation() const {
    const auto is_on_memory = [](const auto& entry) { return lane_of(entry.second.plan.kind) == Lane::memory; };
    return std::ranges::any_of(pending_, is_on_memory);
}

void Operations::check_nothing_is_due() const {
    require(drains_ == 0 || !side_.queue.must_be_half_empty(), "the loop does not sleep while a drain is due");
    require(!side_.queue.is_refusing(), "the loop does not sleep while a refusal is untold");
}

} // namespace test
