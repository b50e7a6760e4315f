#include "layers/calls/callee.hpp"

#include "base/errors.hpp"
#include "layers/calls/served_call.hpp"

namespace uvrdma::detail {

void Callee::on_request(const Trailer& trailer, Buffer& body, std::shared_ptr<Callee> owner) {
    if (trailer.id >= entries_.size()) entries_.resize(trailer.id + std::size_t{1});
    Entry& entry = entries_[trailer.id];
    if (entry.is_open) throw protocol_error("made a call with the id of one that is open");
    entry.is_open = true;
    ++open_count_;
    if (const Error refusal = check(body.size())) {
        fail(trailer.id, static_cast<std::errc>(refusal.code().value()), refusal.message());
        return;
    }
    Call call = ServedCall::make(std::move(owner), trailer, body, entry.unanswered);
    const auto handler = handler_;
    (*handler)(std::move(call));
}

/// Why the call that has just been opened cannot be served, or no error.
Error Callee::check(std::size_t size) const {
    const CallLimits& limits = line_.limits();
    if (!handler_) return {std::errc::not_supported, "it serves no calls"};
    if (size > limits.max_size) return line_.too_large("request", size);
    if (open_count_ <= limits.max_open_calls) return {};
    return {std::errc::no_buffer_space,
            "it takes only " + std::to_string(limits.max_open_calls) + " calls at once (max_open_calls)"};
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
    if (line_.fits(body.size())) {
        answer(body, {Trailer::Kind::reply, id});
        return;
    }
    fail(id, std::errc::message_size, or_no_memory([&] { return line_.too_large("reply", body.size()); }).message());
}

void Callee::fail(std::uint16_t id, std::errc cause, std::string_view why) noexcept {
    Payload text = why.substr(0, std::min<std::uint64_t>(Trailer::max_failure_text, line_.max_body()));
    answer(text, {Trailer::Kind::failure, id, cause_to_wire(cause)});
}

void Callee::answer(Payload& body, const Trailer& trailer) noexcept {
    entries_[trailer.id].unanswered = nullptr;
    if (held_.empty() && line_.has_room()) {
        send(body, trailer);
        return;
    }
    if (!line_.endpoint().is_open()) return;
    const Error lack_of_memory = failure_of([&] {
        body.make_owned();
        held_.push(std::make_unique<HeldAnswer>(HeldAnswer{nullptr, std::move(body), trailer}));
    });
    if (lack_of_memory) line_.endpoint().abort(); // or the caller would wait for ever
    line_.wait_for_room();
}

void Callee::send(Payload& body, const Trailer& trailer) noexcept {
    entries_[trailer.id].is_open = false;
    --open_count_;
    line_.send(body, trailer);
}

void Callee::send_held() noexcept {
    while (!held_.empty() && line_.has_room()) {
        const auto held = held_.pop();
        send(held->body, held->trailer);
    }
    if (!held_.empty()) line_.wait_for_room();
}

void Callee::cancel_all(const Error& why) noexcept {
    held_.clear();
    for (const Entry& entry : entries_) {
        if (entry.unanswered) entry.unanswered->cancel(why);
    }
}

} // namespace uvrdma::detail
