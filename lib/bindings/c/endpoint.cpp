// An endpoint's life, and the facts about it.

#include "bindings/c/endpoint_handle.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

void uvrdma_endpoint_s::start_closing() {
    if (reader) reader->stop();
    endpoint.close();
}

// A program that closes its stream when it hears of the end must have had all of the bytes by then.
bool uvrdma_endpoint_s::must_delay(const Error& end) const {
    const bool is_ended_here = is_closing() || end == std::errc::connection_aborted;
    return reader && reader->has_rest() && !is_ended_here;
}

bool uvrdma_endpoint_s::tell_receiver(const Error& end) {
    if (receiver == Receiver() || has_reported_end) return has_reported_end;
    has_reported_end = true;
    const int status = end ? report(end) : UV_EOF;
    if (receiver.on_message) {
        receiver.on_message(this, status, nullptr, 0, receiver.user);
    } else {
        receiver.on_loan(this, status, nullptr, 0, receiver.user);
    }
    return true;
}

uvrdma_endpoint_t* uvrdma::c::adopt(uvrdma_session_t& session, const Endpoint& endpoint) {
    return session.make<uvrdma_endpoint_t>([&](uvrdma_endpoint_t& handle) {
        handle.endpoint = endpoint;
        handle.device = endpoint.device();
        handle.fallback_reason = endpoint.fallback_reason();
        handle.local_address = endpoint.local_address();
        handle.peer_address = endpoint.peer_address();
        handle.private_data = endpoint.private_data();
    });
}

void uvrdma::c::report_endpoint(uvrdma_session_t& session, const Error& error, const Endpoint& endpoint,
                                uvrdma_endpoint_cb done, void* user) {
    uvrdma_endpoint_t* handle = nullptr;
    const int status = error ? report(error) : status_of_call([&] { handle = adopt(session, endpoint); });
    if (!error && !handle) endpoint.abort();
    done(handle, status, user);
}

const Endpoint& uvrdma::c::require_open(const uvrdma_endpoint_t* handle) {
    non_null(handle, "the endpoint");
    if (handle->is_closing()) throw Error(Errc::closed, "the endpoint is closed");
    return handle->endpoint;
}

const Endpoint& uvrdma::c::require_messages(const uvrdma_endpoint_t* handle) {
    const Endpoint& endpoint = require_open(handle);
    if (handle->reader || handle->calls) refuse("the endpoint's messages belong to its stream or its calls");
    return endpoint;
}

int uvrdma_on_close(uvrdma_endpoint_t* endpoint, uvrdma_done_cb closed, void* user) {
    return status_of_call([&] {
        require_open(endpoint);
        endpoint->on_close(completion(closed, user));
    });
}

void uvrdma_abort(uvrdma_endpoint_t* endpoint) {
    if (endpoint) status_of_call([&] { endpoint->endpoint.abort(); });
}

void uvrdma_abort_operations(uvrdma_endpoint_t* endpoint) {
    if (endpoint) status_of_call([&] { endpoint->endpoint.abort_operations(); });
}

void uvrdma_close(uvrdma_endpoint_t* endpoint, uvrdma_done_cb closed, void* user) {
    if (endpoint) endpoint->close(completion(closed, user));
}

uvrdma_session_t* uvrdma_endpoint_session(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->owner : nullptr;
}

void uvrdma_unref(uvrdma_endpoint_t* endpoint) {
    if (endpoint) endpoint->endpoint.unref();
}

void uvrdma_ref(uvrdma_endpoint_t* endpoint) {
    if (endpoint) endpoint->endpoint.ref();
}

int uvrdma_is_open(const uvrdma_endpoint_t* endpoint) {
    return endpoint && endpoint->endpoint.is_open();
}

int uvrdma_has_unconfirmed_work(const uvrdma_endpoint_t* endpoint) {
    return endpoint && endpoint->endpoint.has_unconfirmed_work();
}

int uvrdma_has_unread_messages(const uvrdma_endpoint_t* endpoint) {
    return endpoint && endpoint->endpoint.has_unread_messages();
}

void uvrdma_log_unheard_end(const uvrdma_endpoint_t* endpoint) {
    if (endpoint) endpoint->endpoint.log_unheard_end();
}

size_t uvrdma_queued_bytes(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->endpoint.queued_bytes() : 0;
}

size_t uvrdma_max_queued_bytes(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->endpoint.max_queued_bytes() : 0;
}

uint64_t uvrdma_max_message_size(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->endpoint.max_message_size() : 0;
}

int uvrdma_counters(const uvrdma_endpoint_t* endpoint, uvrdma_counters_t* counters) {
    return status_of_call([&] {
        const Counters now = non_null(endpoint, "the endpoint")->endpoint.counters();
        uvrdma_counters_t all{};
        all.messages_sent = now.messages_sent;
        all.messages_received = now.messages_received;
        all.bytes_sent = now.bytes_sent;
        all.bytes_received = now.bytes_received;
        all.bytes_written = now.bytes_written;
        all.bytes_read = now.bytes_read;
        all.credit_stalls = now.credit_stalls;
        all.registered_bytes = now.registered_bytes;
        give_counters(all, counters);
    });
}

int uvrdma_is_plain(const uvrdma_endpoint_t* endpoint) {
    return endpoint && endpoint->endpoint.protocol() == Protocol::plain;
}

uvrdma_transport_t uvrdma_transport(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? static_cast<uvrdma_transport_t>(endpoint->endpoint.transport()) : UVRDMA_TRANSPORT_AUTOMATIC;
}

int uvrdma_shares_memory(const uvrdma_endpoint_t* endpoint) {
    return endpoint && endpoint->endpoint.shares_memory();
}

int uvrdma_is_encrypted(const uvrdma_endpoint_t* endpoint) {
    return endpoint && endpoint->endpoint.is_encrypted();
}

const char* uvrdma_device(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->device.c_str() : "";
}

const char* uvrdma_fallback_reason(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->fallback_reason.c_str() : "";
}

const char* uvrdma_local_address(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->local_address.c_str() : "";
}

const char* uvrdma_peer_address(const uvrdma_endpoint_t* endpoint) {
    return endpoint ? endpoint->peer_address.c_str() : "";
}

const void* uvrdma_private_data(const uvrdma_endpoint_t* endpoint, size_t* size) {
    return give_bytes(endpoint ? endpoint->private_data : std::string_view(), size);
}
