#include "layers/calls/calls_state.hpp"

namespace uvrdma::detail {
namespace {

Error endpoint_closed() noexcept {
    return or_no_memory([] { return Error(Errc::closed, "the endpoint was closed before the call was answered"); });
}

} // namespace

void CallsState::start() {
    const auto self = shared_from_this();
    layering::LayerAccess::attach(endpoint(), self);
    endpoint().recv([self](Buffer message) { self->on_message(std::move(message)); });
    endpoint().resume();
}

void CallsState::serve(Callee::Handler handler) {
    const bool is_kept = handler && !has_ended_;
    callee_.replace_handler(is_kept ? std::make_shared<Callee::Handler>(std::move(handler)) : nullptr);
}

void CallsState::on_message(Buffer message) {
    const std::optional<Trailer> trailer = Trailer::decode(message.bytes());
    if (!trailer) throw protocol_error("sent a message that is no part of a call: both sides must make a Calls");
    message.truncate(message.size() - Trailer::size);
    if (trailer->kind == Trailer::Kind::cancel) {
        callee_.on_cancel(*trailer);
    } else if (trailer->kind == Trailer::Kind::request) {
        // The arrival comes first, because a call that is destroyed tells its caller that the handler has dropped it.
        auto arrival = std::make_unique<Arrival>();
        arrival->call = callee_.open(*trailer, message, {shared_from_this(), &callee_});
        if (arrival->call) add_arrival(std::move(arrival), *trailer, {});
    } else {
        caller_.note_answer(*trailer);
        if (arrivals_.empty()) {
            caller_.deliver_answer(*trailer, message);
        } else {
            add_arrival(std::make_unique<Arrival>(), *trailer, std::move(message));
        }
    }
}

void CallsState::add_arrival(std::unique_ptr<Arrival> arrival, const Trailer& trailer, Buffer answer) {
    arrival->trailer = trailer;
    arrival->answer = std::move(answer);
    arrival->is_over_limit = arrival->call ? callee_.is_over_limit() : arrival->answer.size() > line_.limits().max_size;
    if (arrival->is_over_limit) endpoint().pause();
    arrivals_.push(std::move(arrival));
    line_.connection().layer().request_job();
}

void CallsState::run_job() {
    const std::unique_ptr<Arrival> arrival = arrivals_.pop();
    if (!arrivals_.empty()) line_.connection().layer().request_job();
    if (arrival->is_over_limit) endpoint().resume();
    if (arrival->call) {
        callee_.serve(arrival->trailer.id, std::move(*arrival->call), arrival->is_over_limit);
    } else {
        caller_.deliver_answer(arrival->trailer, arrival->answer);
    }
}

void CallsState::on_closing() noexcept {
    caller_.fail_all(endpoint_closed());
}

bool CallsState::on_end(const Error& error) {
    return end_all_calls(error ? error : endpoint_closed());
}

void CallsState::on_detached() noexcept {
    end_all_calls(or_no_memory([] { return Error(Errc::closed, "another layer has taken the endpoint's messages"); }));
}

/// Returns whether any callback will hear `why`.
bool CallsState::end_all_calls(const Error& why) noexcept {
    has_ended_ = true;
    const bool has_awaited_calls = caller_.has_awaited_calls();
    caller_.end(why);
    const bool has_told_handlers = callee_.cancel_all(why);
    // These two are destroyed last, because captures may call this object.
    const Fifo<Arrival> arrivals = std::move(arrivals_);
    const auto handler = callee_.replace_handler(nullptr);
    return has_awaited_calls || has_told_handlers;
}

} // namespace uvrdma::detail
