#include "layers/stream_state.hpp"

#include <uvrdma/stream.hpp>

namespace uvrdma {
namespace {

// A copy, because the handle may be a capture of the callback that the call replaces.
std::shared_ptr<detail::StreamState> state_of(const std::shared_ptr<detail::StreamState>& state) {
    return detail::Internals::checked(state.get(), "Stream").shared_from_this();
}

} // namespace

Stream::Stream(const Endpoint& endpoint) : state_(std::make_shared<detail::StreamState>(endpoint)) {
    state_->start();
}

void Stream::read_start(Callback<void(const Error&, Buffer)> on_data) const {
    state_of(state_)->read_start(std::move(on_data));
}

void Stream::read_stop() const {
    state_of(state_)->read_stop();
}

void Stream::write(Payload data, Completion done) const {
    state_of(state_)->write(data, done);
}

void Stream::shutdown(Completion done) const {
    state_of(state_)->shutdown(done);
}

void Stream::close() const {
    if (const auto state = state_) {
        state->stop_for_good();
        state->endpoint().close();
    }
}

void Stream::abort() const {
    if (const auto state = state_) {
        state->stop_for_good();
        state->endpoint().abort();
    }
}

void Stream::on_close(Completion closed) const {
    state_of(state_)->endpoint().on_close(std::move(closed));
}

Endpoint Stream::endpoint() const {
    return state_of(state_)->endpoint();
}

} // namespace uvrdma
