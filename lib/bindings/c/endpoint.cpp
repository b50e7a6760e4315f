#include "bindings/c/handles.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

namespace {

const Endpoint& behind(const uvrdma_endpoint_t* handle) {
    if (given(handle, "the endpoint")->is_closing) throw Error(Errc::closed, "the endpoint is closed");
    return handle->endpoint;
}

// `on_close` runs again whenever it is set again, so a late `uvrdma_recv_start` or `uvrdma_close` hears the end too.
void await_end(uvrdma_endpoint_t* handle) {
    handle->endpoint.on_close([handle](const Error& error) {
        if (handle->is_closing) return handle->finish_closing(error);
        if (!handle->on_message || std::exchange(handle->has_told_end, true)) return;
        handle->on_message(handle, error ? report(error) : UV_EOF, nullptr, 0, handle->user);
    });
}

Payload lent_or_copied(const void* data, std::size_t size, uvrdma_done_cb done) {
    const std::span bytes = memory_at(data, size);
    return done ? Payload(borrow(bytes)) : Payload(bytes);
}

Callback<void(const Error&, std::uint64_t)> atomic_completion(uvrdma_atomic_cb done, void* user) {
    if (!done) return {};
    return [done, user](const Error& error, std::uint64_t old_value) { done(report(error), old_value, user); };
}

} // namespace

uvrdma_endpoint_t* uvrdma::c::adopt(uvrdma_session_t& session, const Endpoint& endpoint) {
    auto handle = std::make_unique<uvrdma_endpoint_t>();
    handle->endpoint = endpoint;
    handle->peer_address = endpoint.peer_address();
    return session.keep(std::move(handle));
}

int uvrdma_send(uvrdma_endpoint_t* endpoint, const void* data, size_t size, uvrdma_done_cb done, void* user) {
    return guarded([&] { behind(endpoint).send(lent_or_copied(data, size, done), completion(done, user)); });
}

int uvrdma_recv_start(uvrdma_endpoint_t* endpoint, uvrdma_recv_cb on_message, void* user) {
    return guarded([&] {
        given(on_message, "the callback");
        behind(endpoint).recv([=](Buffer message) { on_message(endpoint, 0, message.data(), message.size(), user); });
        endpoint->on_message = on_message;
        endpoint->user = user;
        endpoint->endpoint.resume();
        await_end(endpoint);
    });
}

int uvrdma_recv_stop(uvrdma_endpoint_t* endpoint) {
    return guarded([&] {
        behind(endpoint).pause();
        endpoint->on_message = nullptr;
    });
}

int uvrdma_write(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const void* data, size_t size,
                 uvrdma_done_cb done, void* user) {
    return guarded(
        [&] { behind(endpoint).write(from_c(target), lent_or_copied(data, size, done), completion(done, user)); });
}

int uvrdma_read(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* source, void* data, size_t size,
                uvrdma_done_cb done, void* user) {
    return guarded([&] {
        behind(endpoint).read(from_c(source), borrow(memory_at(data, size)),
                              completion(given(done, "the callback"), user));
    });
}

int uvrdma_fetch_add(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t amount,
                     uvrdma_atomic_cb done, void* user) {
    return guarded([&] { behind(endpoint).fetch_add(from_c(target), amount, atomic_completion(done, user)); });
}

int uvrdma_compare_swap(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t expected,
                        uint64_t desired, uvrdma_atomic_cb done, void* user) {
    return guarded(
        [&] { behind(endpoint).compare_swap(from_c(target), expected, desired, atomic_completion(done, user)); });
}

int uvrdma_flush(uvrdma_endpoint_t* endpoint, uvrdma_done_cb done, void* user) {
    return guarded([&] { behind(endpoint).flush(completion(done, user)); });
}

void uvrdma_abort(uvrdma_endpoint_t* endpoint) {
    if (endpoint) guarded([&] { endpoint->endpoint.abort(); });
}

void uvrdma_close(uvrdma_endpoint_t* endpoint, uvrdma_done_cb closed, void* user) {
    if (!endpoint || !endpoint->start_closing(closed, user)) return;
    guarded([&] {
        await_end(endpoint);
        endpoint->endpoint.close();
    });
}

size_t uvrdma_queued_bytes(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->endpoint.queued_bytes() : 0;
}

uvrdma_transport_t uvrdma_transport(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? static_cast<uvrdma_transport_t>(endpoint->endpoint.transport()) : UVRDMA_TRANSPORT_AUTOMATIC;
}

const char* uvrdma_peer_address(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->peer_address.c_str() : "";
}
