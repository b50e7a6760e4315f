#include "endpoint/connection.hpp"
#include "layers/calls/calls_state.hpp"

namespace uvrdma {
namespace {

using namespace detail;

CallsState& state_of(const std::shared_ptr<CallsState>& state) {
    return Internals::checked(state.get(), "Calls");
}

ServedCall& call_of(const std::shared_ptr<ServedCall>& call) {
    return Internals::checked(call.get(), "Call");
}

void require_own_process(const Endpoint& endpoint) {
    Internals::connection(endpoint).loop().require_usable();
}

ServedCall& call_to_answer(const std::shared_ptr<ServedCall>& handle) {
    ServedCall& call = call_of(handle);
    if (const Endpoint* endpoint = call.endpoint()) require_own_process(*endpoint);
    return call;
}

} // namespace

Calls::Calls(const Endpoint& endpoint, const CallLimits& limits)
    : state_(std::make_shared<CallsState>(endpoint, limits)) {
    state_->start();
}

void Calls::serve(Callback<void(Call)> handler) const {
    state_of(state_).serve(std::move(handler));
}

Ticket Calls::call(std::uint32_t method, Payload request, Callback<void(const Error&, Buffer)> done,
                   CallOptions options) const {
    CallsState& state = state_of(state_);
    if (!done) throw Error(std::errc::invalid_argument, "call needs a callback");
    require_own_process(state.endpoint());
    return {state_, state.caller().call(method, request, done, options)};
}

void Calls::close() const {
    if (state_) state_->endpoint().close();
}

void Calls::abort() const {
    if (state_) state_->endpoint().abort();
}

void Calls::on_close(Completion closed) const {
    endpoint().on_close(std::move(closed));
}

Endpoint Calls::endpoint() const {
    return state_of(state_).endpoint();
}

void Ticket::cancel() const noexcept {
    if (const auto state = state_.lock()) state->caller().cancel(serial_);
}

std::uint32_t Call::method() const {
    return call_of(call_).method;
}

Buffer& Call::request() const {
    return call_of(call_).request;
}

std::optional<std::chrono::milliseconds> Call::time_left() const {
    return call_of(call_).time_left();
}

void Call::reply(Payload reply) const {
    call_to_answer(call_).reply(reply);
}

void Call::fail(std::errc cause, std::string_view why) const {
    call_to_answer(call_).fail(cause, why);
}

bool Call::is_cancelled() const {
    return call_of(call_).is_cancelled();
}

void Call::on_cancel(Completion cancelled) const {
    call_of(call_).on_cancel(std::move(cancelled));
}

} // namespace uvrdma
