#include "simulation/call_actor.hpp"

#include "simulation/virtual_loop.hpp"
#include "support/data.hpp"

namespace test {

namespace {

constexpr std::uint64_t reply_seeds = 1'000'000;

} // namespace

void CallActor::start(const Endpoint& endpoint) {
    const heap::Shielded shielded;
    stage_.on_callback();
    require(!std::exchange(is_started_, true), "an endpoint is given once");
    endpoint_ = endpoint;
    calls_ = Calls(endpoint, limits_);
    calls_.serve([this, calls = calls_, token = stage_.token](const Call& served) { on_call(served); });
    calls_.on_close([this, calls = calls_, token = stage_.token](const Error& error) { on_close(error); });
    improvise();
}

void CallActor::act() {
    if (!is_started_ || is_over_ || is_destroyed_ || stage_.moves_left == 0) return;
    --stage_.moves_left;
    const std::size_t move = stage_.dice.below(200);
    stage_.call([&] {
        if (move < 100) {
            call();
        } else if (move < 140) {
            cancel();
        } else if (move < 197) {
            if (kept_.empty()) return;
            answer(std::next(kept_.begin(), static_cast<std::ptrdiff_t>(stage_.dice.below(kept_.size())))->first);
        } else if (move < 198) {
            has_closed_ = true;
            require(Stage::survives([this] { calls_.close(); }), "close does not throw");
        } else if (stage_.stormy && move == 198) {
            stage_.upset();
        } else if (stage_.stormy) {
            has_closed_ = true;
            require(Stage::survives([this] { calls_.abort(); }), "abort needs no memory");
        }
    });
}

void CallActor::call() {
    const auto index = static_cast<std::uint32_t>(records_.size());
    Record& record = records_.emplace_back();
    record.size = stage_.dice.size(stage_.size_bits);
    CallOptions options;
    if (stage_.dice.one_in(2)) {
        const std::size_t timeout = stage_.dice.size(8);
        options.timeout = std::chrono::milliseconds(timeout);
        record.deadline = virtual_loop::now() + timeout;
    }
    if (stage_.dice.one_in(2)) {
        options.on_settled = [this, index, calls = calls_, token = stage_.token] { on_settled(index); };
        record.awaits_settling = true;
    }
    Callback<void(const Error&, Buffer)> done = [this, index, calls = calls_, token = stage_.token](
                                                    const Error& error, Buffer reply) { on_done(index, error, reply); };
    const std::string bytes = pattern(record.size, index);
    Payload request = stage_.dice.one_in(2) ? Payload(bytes) : Payload(std::string(bytes));
    const auto start = [&] {
        record.ticket = calls_.call(index, std::move(request), std::move(done), std::move(options));
    };
    if (!Stage::survives(start)) records_.pop_back();
}

void CallActor::cancel() {
    if (records_.empty()) return;
    Record& record = records_[records_.size() - 1 - stage_.dice.below(std::min<std::size_t>(records_.size(), 10))];
    record.is_cancelled = true;
    require(Stage::survives([&] { record.ticket.cancel(); }), "cancel does not throw");
}

void CallActor::on_done(std::uint32_t index, const Error& error, const Buffer& reply) {
    const heap::Shielded shielded;
    enter_callback();
    Record& record = records_.at(index);
    require(!std::exchange(record.is_done, true), "a call's callback runs once");
    if (error) {
        check_failure(record, error);
    } else {
        require(!record.is_cancelled && !has_closed_, "no reply comes after a cancel or a close");
        require(record.answer == Answer::reply, "only a reply makes a call succeed");
        require(reply.size() == record.size / 2 && is_pattern(reply, reply_seeds + index), "a call gets its own reply");
    }
    improvise();
}

void CallActor::check_failure(const Record& record, const Error& error) const {
    const bool is_overdue = virtual_loop::now() >= record.deadline;
    require(stage_.stormy || error != std::errc::timed_out || is_overdue, "no call times out early");
    const bool has_own_cause = (error == std::errc::timed_out && is_overdue) ||
                               (error == std::errc::operation_canceled && record.is_cancelled) ||
                               (error == std::errc::bad_message && record.answer == Answer::failure) ||
                               (error == std::errc::io_error && record.answer == Answer::dropped);
    require(has_own_cause || !is_undisturbed(), "no call fails without a cause");
}

void CallActor::on_settled(std::uint32_t index) {
    const heap::Shielded shielded;
    enter_callback();
    Record& record = records_.at(index);
    require(std::exchange(record.awaits_settling, false) && record.is_done, "a call settles once, after its callback");
    require(!peer->kept_.contains(index) || !is_open(), "a call settles only when the server is done with it");
    improvise();
}

void CallActor::on_call(const Call& call) {
    const heap::Shielded shielded;
    enter_callback();
    const std::uint32_t index = call.method();
    Record& record = peer->records_.at(index);
    require(!std::exchange(record.was_served, true), "a call is served at most once");
    require(call.request().size() == record.size && is_pattern(call.request(), index), "a request arrives whole");
    require(call.time_left().has_value() == (record.deadline != UINT64_MAX), "the server sees the timeout");
    kept_.emplace(index, call);
    require(kept_.size() <= limits_.max_open_calls, "no more calls are open than allowed");
    if (stage_.dice.one_in(2)) {
        call.on_cancel([this, index, call, token = stage_.token](const Error&) {
            const heap::Shielded inner;
            enter_callback();
            const Record& given_up = peer->records_.at(index);
            const bool is_overdue = virtual_loop::now() >= given_up.deadline;
            require(given_up.is_cancelled || is_overdue || !is_undisturbed(), "no call is cancelled without a cause");
            if (kept_.contains(index) && stage_.dice.one_in(2)) answer(index);
        });
    }
    if (answers_at_once_ || stage_.dice.one_in(2)) answer(index);
    improvise();
}

void CallActor::answer(std::uint32_t index) {
    Record& record = peer->records_.at(index);
    std::optional<Call> call = kept_.extract(index).mapped();
    const std::size_t way = stage_.dice.below(8);
    record.answer = Answer::reply;
    if (way == 0) record.answer = Answer::failure;
    if (way == 1) record.answer = Answer::dropped;
    const std::string reply = pattern(record.size / 2, reply_seeds + index);
    const auto give_answer = [&] {
        if (record.answer == Answer::reply) call->reply(reply);
        if (record.answer == Answer::failure) call->fail(std::errc::bad_message, "no");
        call->on_cancel(nullptr);
        call.reset();
    };
    require(Stage::survives(give_answer), "an answer does not throw");
}

void CallActor::on_close(const Error& error) {
    const heap::Shielded shielded;
    enter_callback();
    is_over_ = true;
    for (const Record& record : records_) {
        require(record.is_done && !record.awaits_settling, "every call ends and settles before on_close");
    }
    require(stage_.stormy || !error, "a connection ends cleanly unless something broke");
    kept_.clear();
}

void CallActor::listen_up() {
    answers_at_once_ = true;
    while (!kept_.empty()) answer(kept_.begin()->first);
}

void CallActor::check_settled() const {
    if (stage_.stormy) return;
    require(is_started_, "a connection comes up");
    for (const Record& record : records_) require(record.is_done && !record.awaits_settling, "no call hangs");
    require(is_over_ == (has_closed_ || peer->has_closed_), "a close ends both sides, and nothing else does");
}

void CallActor::check_nothing_is_due() const {
    if (is_destroyed_ || heap::failures() != 0) return;
    for (const Record& record : records_) {
        const bool is_due = record.is_cancelled || virtual_loop::now() > record.deadline;
        require(record.is_done || !is_due, "a timeout or a cancel waits for nothing");
    }
}

bool CallActor::awaits_callback() const {
    return !std::ranges::all_of(records_, &Record::is_done);
}

} // namespace test
