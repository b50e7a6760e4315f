#include "layers/calls/callee.hpp"

#include "layers/calls/served_call.hpp"

namespace uvrdma::detail {

std::optional<Call> Callee::open(const Trailer& trailer, Buffer& body, std::shared_ptr<Callee> owner) {
    if (trailer.id >= entries_.size()) entries_.resize(trailer.id + std::size_t{1});
    Entry& entry = entries_[trailer.id];
    close_if_answer_is_out(entry);
    if (entry.is_open) throw protocol_error("made a call with the id of one that is open");
    entry.is_open = true;
    entry.is_counted = true;
    ++counted_;
    if (body.size() > line_.limits().max_size) {
        refuse(trailer.id, line_.too_large("request", body.size()));
        return std::nullopt;
    }
    return ServedCall::make(std::move(owner), trailer, body, entry.unanswered);
}

bool Callee::is_over_limit() noexcept {
    const std::size_t limit = line_.limits().max_open_calls;
    if (counted_ <= limit) return false;
    for (Entry& entry : entries_) close_if_answer_is_out(entry);
    return counted_ > limit;
}

void Callee::serve(std::uint16_t id, Call call, bool was_over_limit) {
    const auto handler = handler_;
    if (!handler) {
        call.fail(std::errc::not_supported, "it serves no calls");
        return;
    }
    if (was_over_limit && is_over_limit()) {
        const std::string limit = std::to_string(line_.limits().max_open_calls);
        call.fail(std::errc::no_buffer_space, "it takes only " + limit + " calls at once (max_open_calls)");
        return;
    }
    if (!line_.connection().is_open()) {
        const Error& failure = line_.connection().user_calls().outcome().error();
        entries_[id].unanswered->cancel(failure ? failure : Error(Errc::closed, "the endpoint is closed"));
    }
    (*handler)(std::move(call));
}

// A cancel may cross the answer, and then means nothing.
void Callee::on_cancel(const Trailer& trailer) {
    ServedCall* call = trailer.id < entries_.size() ? entries_[trailer.id].unanswered : nullptr;
    if (!call || call->is_cancelled()) return;
    if (cause_from_wire(trailer.number) == std::errc::timed_out) {
        call->cancel({std::errc::timed_out, "the caller's timeout has passed"});
    } else {
        call->cancel({std::errc::operation_canceled, "the caller has cancelled the call"});
    }
}

void Callee::reply(std::uint16_t id, Payload& body) noexcept {
    const Error refusal = or_no_memory(
        [&] { return line_.fits(body.size()) ? line_.check_order() : line_.too_large("reply", body.size()); });
    if (refusal) {
        refuse(id, refusal);
    } else {
        answer(body, {Trailer::Kind::reply, id});
    }
}

void Callee::refuse(std::uint16_t id, const Error& why) noexcept {
    fail(id, static_cast<std::errc>(why.code().value()), why.message());
}

void Callee::fail(std::uint16_t id, std::errc cause, std::string_view why) noexcept {
    Payload text = why.substr(0, std::min<std::uint64_t>(Trailer::max_failure_text, line_.max_body()));
    answer(text, {Trailer::Kind::failure, id, cause_to_wire(cause)});
}

void Callee::answer(Payload& body, const Trailer& trailer) noexcept {
    Entry& entry = entries_[trailer.id];
    entry.unanswered = nullptr;
    // To refuse another call for the sake of a short answer would save nothing, since the refusal would wait too.
    if (body.size() < Trailer::max_failure_text) stop_counting(entry);
    entry.answer = line_.send(body, trailer);
    close_if_answer_is_out(entry);
}

void Callee::close_if_answer_is_out(Entry& entry) noexcept {
    if (entry.answer == 0 || !line_.has_sent(entry.answer)) return;
    stop_counting(entry);
    entry = {};
}

void Callee::stop_counting(Entry& entry) noexcept {
    if (std::exchange(entry.is_counted, false)) --counted_;
}

bool Callee::cancel_all(const Error& why) noexcept {
    bool is_heard = false;
    for (const Entry& entry : entries_) {
        if (entry.unanswered && entry.unanswered->cancel(why)) is_heard = true;
    }
    return is_heard;
}

} // namespace uvrdma::detail
