#include "simulation/actor.hpp"

namespace test {

Actor::Actor(Stage& stage, Session& session, const CallLimits& limits)
    : side_(stage, session, limits), region_(session.expose(side_.memory.bytes(), Access::read_write)) {
    side_.act = [this] { act(); };
}

void Actor::start(const Endpoint& endpoint) {
    const heap::Shielded shielded;
    side_.stage.on_callback();
    require(!std::exchange(side_.is_started, true), "an endpoint is given once");
    side_.endpoint = endpoint;
    side_.queue.set_limit(endpoint.max_queued_bytes());
    endpoint.on_close([this, endpoint, token = side_.stage.token](const Error& error) { on_close(error); });
    if (!side_.stage.dice.one_in(4)) messages_.receive();
    if (is_turning_to_calls_) messages_.finish();
    try {
        const heap::Exposed exposed;
        side_.key = region_.key(endpoint);
    } catch (const Error&) {
        side_.has_closed = true; // it escapes, and so aborts the endpoint
        throw;
    }
    side_.improvise();
}

void Actor::act() {
    Stage& stage = side_.stage;
    if (!side_.is_usable() || stage.moves_left == 0) return;
    --stage.moves_left;
    const std::size_t move = stage.dice.below(200);
    stage.call([&] {
        if (move < 130) {
            move_in_phase();
        } else if (move < 175) {
            move_on_memory();
        } else if (move < 181) {
            write_and_commit();
        } else if (move < 189) {
            operations_.flush();
        } else if (move < 196) {
            operations_.drain();
        } else if (move < 197) {
            start_steady_load();
        } else if (has_calls_ || stage.dice.one_in(2)) {
            end_somehow();
        }
    });
}

void Actor::move_in_phase() {
    if (has_calls_) {
        move_on_calls();
    } else {
        move_on_messages();
    }
}

void Actor::move_on_messages() {
    const std::size_t move = side_.stage.dice.below(15);
    if (move < 11) {
        messages_.send();
    } else if (move < 12) {
        messages_.receive();
    } else if (side_.stage.dice.one_in(2)) {
        messages_.pause();
    } else {
        messages_.resume();
    }
}

void Actor::move_on_calls() {
    const std::size_t move = side_.stage.dice.below(10);
    if (move < 5) {
        calling_.call();
    } else if (move < 7) {
        calling_.cancel();
    } else {
        serving_.answer_any();
    }
}

void Actor::move_on_memory() {
    const std::size_t move = side_.stage.dice.below(5);
    if (move < 2) {
        remote_memory_.write();
    } else if (move < 3) {
        remote_memory_.read();
    } else {
        remote_memory_.use_word();
    }
}

/// As a replicated log does. The writes often fill the queue, so that what follows them stands behind a refusal.
void Actor::write_and_commit() {
    for (std::size_t count = 1 + side_.stage.dice.below(8); count > 0; --count) remote_memory_.write();
    serving_.answer_any();
    move_in_phase();
}

/// Each load lasts for longer than anything may wait for it. Those that need round trips are costly, and so are rarer.
void Actor::start_steady_load() {
    Dice& dice = side_.stage.dice;
    const std::size_t completions = max_overtakers + dice.below(100);
    const std::size_t rounds = 2 * RoundClock::patience;
    const std::size_t kind = dice.below(16);
    if (kind == 0) {
        remote_memory_.use_words_steadily(rounds);
    } else if (kind == 1) {
        remote_memory_.write_and_flush_steadily(rounds);
    } else if (kind < 8) {
        remote_memory_.read_out_of_range_steadily(completions);
    } else if (!has_calls_) {
        messages_.send_steadily(completions);
    } else if (kind < 10) {
        calling_.call_steadily(rounds);
    }
}

void Actor::end_somehow() {
    const Endpoint& endpoint = side_.endpoint;
    const std::size_t way = side_.stage.dice.below(6);
    if (way < 2) {
        if (way == 0) serving_.answer_all();
        side_.has_closed = true;
        require(Stage::survives([&] { has_calls_ ? calls_.close() : endpoint.close(); }), "close does not throw");
    } else if (!side_.stage.stormy) {
        return;
    } else if (way < 4) {
        side_.stage.upset();
    } else if (way == 4) {
        require(Stage::survives([&] { endpoint.abort_operations(); }), "abort_operations needs no memory");
    } else {
        side_.has_closed = true;
        require(Stage::survives([&] { has_calls_ ? calls_.abort() : endpoint.abort(); }), "abort needs no memory");
    }
}

void Actor::turn_to_calls() {
    is_turning_to_calls_ = true;
    if (side_.is_usable()) side_.stage.call([this] { messages_.finish(); });
}

void Actor::make_calls() {
    has_calls_ = true;
    calls_ = Calls(side_.endpoint, side_.calls.limits());
    calls_.serve([this, calls = calls_, token = side_.stage.token](Call call) { serving_.on_call(std::move(call)); });
    if (side_.stage.dice.one_in(2)) return; // the endpoint's own stays
    calls_.on_close([this, calls = calls_, token = side_.stage.token](const Error& error) { on_close(error); });
}

void Actor::answer_all() {
    if (!side_.is_destroyed) side_.stage.call([this] { serving_.answer_all(); });
}

void Actor::set_referenced(bool is_referenced) {
    if (!side_.is_started) return;
    is_referenced_ = is_referenced;
    const auto call = [this] { is_referenced_ ? side_.endpoint.ref() : side_.endpoint.unref(); };
    require(Stage::survives(call), "ref and unref need no memory");
}

void Actor::on_close(const Error& error) {
    const heap::Shielded shielded;
    side_.enter_callback();
    side_.is_over = true;
    Side& peer = *side_.peer;
    require(!messages_.has_loan(), "a loan comes back before on_close");
    require(!operations_.awaits_callback(), "every operation's callback runs before on_close");
    require(!calling_.awaits_callback() && !calling_.awaits_settling(), "every call ends and settles before on_close");
    require(side_.stage.stormy || !error, "a connection ends cleanly unless something broke");
    if (!error) {
        require(peer.has_closed || side_.has_closed, "only a close ends cleanly");
        require(side_.has_closed || peer.order.have_arrived(peer.order.size()),
                "a graceful close sends every message, every answer and every call that has a slot");
    }
    if (!side_.stage.stormy) {
        require(peer.memory.has_writes(peer.memory.writes().size()), "a graceful close sends every write");
    }
    side_.check_flushed_items();
    serving_.drop_all();
    side_.endpoint = {};
}

bool Actor::must_hold_loop() const {
    if (side_.is_destroyed) return false;
    return operations_.awaits_callback() || calling_.awaits_callback() || (is_open() && is_referenced_);
}

void Actor::check_nothing_is_due() const {
    if (!side_.is_usable()) return;
    require(!side_.has_ready_message(), "the loop does not sleep while a message is ready");
    operations_.check_nothing_is_due();
    calling_.check_nothing_is_due();
}

void Actor::check_stalled() const {
    if (side_.stage.stormy) return;
    require(!operations_.awaits_memory_operation(), "reads, writes and atomics go on while the peer has paused");
}

void Actor::check_settled() const {
    if (side_.stage.stormy) return;
    const Side& peer = *side_.peer;
    require(side_.is_started, "a connection comes up");
    require(!operations_.awaits_callback(), "no operation hangs");
    require(!calling_.awaits_callback() && !calling_.awaits_settling(), "no call hangs");
    require(side_.has_closed || peer.order.have_arrived(peer.order.size()), "all that was handed over arrives");
    require(side_.is_over == (side_.has_closed || peer.has_closed), "a close ends both sides, and nothing else does");
    require(side_.is_over || has_calls_, "a connection goes through both phases");
    require(side_.is_over || side_.endpoint.queued_bytes() == 0, "the queue empties");
}

} // namespace test
