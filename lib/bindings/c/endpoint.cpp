#include "bindings/c/handles.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

namespace {

const Endpoint& require_open(const uvrdma_endpoint_t* handle) {
    non_null(handle, "the endpoint");
    if (handle->is_closing) throw Error(Errc::closed, "the endpoint is closed");
    return handle->endpoint;
}

// `on_close` runs again whenever it is set again, so a late `uvrdma_recv_start` or `uvrdma_close` learns of the end.
void watch_for_end(uvrdma_endpoint_t* handle) {
    handle->endpoint.on_close([handle](const Error& error) {
        if (handle->is_closing) {
            handle->finish_closing(error);
            return;
        }
        if (!handle->on_message || handle->has_reported_end) return;
        handle->has_reported_end = true;
        const int status = error ? report(error) : UV_EOF;
        handle->on_message(handle, status, nullptr, 0, handle->user);
    });
}

/// Without a callback the caller cannot learn when its memory is free again, so the bytes are copied.
Payload borrow_or_copy(const void* data, std::size_t size, uvrdma_done_cb done) {
    const std::span bytes = checked_span(data, size);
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
    return status_of_call(
        [&] { require_open(endpoint).send(borrow_or_copy(data, size, done), completion(done, user)); });
}

int uvrdma_recv_start(uvrdma_endpoint_t* endpoint, uvrdma_recv_cb on_message, void* user) {
    return status_of_call([&] {
        non_null(on_message, "the callback");
        require_open(endpoint).recv(
            [=](Buffer message) { on_message(endpoint, 0, message.data(), message.size(), user); });
        endpoint->on_message = on_message;
        endpoint->user = user;
        endpoint->endpoint.resume();
        watch_for_end(endpoint);
    });
}

int uvrdma_recv_stop(uvrdma_endpoint_t* endpoint) {
    return status_of_call([&] {
        require_open(endpoint).pause();
        endpoint->on_message = nullptr;
    });
}

int uvrdma_write(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const void* data, size_t size,
                 uvrdma_done_cb done, void* user) {
    return status_of_call([&] {
        require_open(endpoint).write(from_c(target), borrow_or_copy(data, size, done), completion(done, user));
    });
}

int uvrdma_read(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* source, void* data, size_t size,
                uvrdma_done_cb done, void* user) {
    return status_of_call([&] {
        require_open(endpoint).read(from_c(source), borrow(checked_span(data, size)),
                                    completion(non_null(done, "the callback"), user));
    });
}

int uvrdma_fetch_add(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t amount,
                     uvrdma_atomic_cb done, void* user) {
    return status_of_call(
        [&] { require_open(endpoint).fetch_add(from_c(target), amount, atomic_completion(done, user)); });
}

int uvrdma_compare_swap(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t expected,
                        uint64_t desired, uvrdma_atomic_cb done, void* user) {
    return status_of_call(
        [&] { require_open(endpoint).compare_swap(from_c(target), expected, desired, atomic_completion(done, user)); });
}

int uvrdma_flush(uvrdma_endpoint_t* endpoint, uvrdma_done_cb done, void* user) {
    return status_of_call([&] { require_open(endpoint).flush(completion(done, user)); });
}

void uvrdma_abort(uvrdma_endpoint_t* endpoint) {
    if (endpoint) status_of_call([&] { endpoint->endpoint.abort(); });
}

void uvrdma_close(uvrdma_endpoint_t* endpoint, uvrdma_done_cb closed, void* user) {
    if (!endpoint || !endpoint->start_closing(closed, user)) return;
    status_of_call([&] {
        watch_for_end(endpoint);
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
