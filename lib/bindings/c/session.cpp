#include "bindings/c/endpoint_handle.hpp"
#include "bindings/c/options.hpp"
#include "endpoint/internals.hpp"
#include "session/session_core.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

struct uvrdma_buffer_s {
    Buffer buffer;
};

struct uvrdma_timer_s {
    SessionTimer timer;
};

namespace {

detail::Loop& loop_of(const uvrdma_session_t* session) {
    return *detail::Internals::core(*session->session).loop();
}

/// Frees a closed session, but first runs the callbacks of the calls that its last callback made.
void free_when_done(uvrdma_session_t* session) {
    const bool has_callbacks = loop_of(session).has_tasks();
    const auto close_again = [session] { session->session->close([session] { free_when_done(session); }); };
    if (has_callbacks && status_of_call(close_again) == 0) return;
    session->destroy();
}

std::vector<std::shared_ptr<uvrdma_endpoint_t>> endpoint_handles(const uvrdma_session_t* session) {
    const std::vector<Endpoint> endpoints = session_of(session).endpoints();
    std::unordered_map<Endpoint, std::shared_ptr<uvrdma_endpoint_t>> handle_of;
    for (const auto& entry : session->handles) {
        const auto handle = std::dynamic_pointer_cast<uvrdma_endpoint_t>(entry.second);
        if (handle) handle_of.emplace(handle->endpoint, handle);
    }
    std::vector<std::shared_ptr<uvrdma_endpoint_t>> handles;
    for (const Endpoint& endpoint : endpoints) {
        if (const auto found = handle_of.find(endpoint); found != handle_of.end()) handles.push_back(found->second);
    }
    return handles;
}

} // namespace

int uvrdma_session_open(uv_loop_t* loop, const uvrdma_session_options_t* options, uvrdma_session_t** session) {
    return status_of_call([&] {
        non_null(session, "the session");
        *session = uvrdma_session_t::open(loop, from_c(options));
    });
}

int uvrdma_session_open_with_secret(uv_loop_t* loop, const uvrdma_session_options_t* options, const void* secret,
                                    size_t size, uvrdma_session_t** session) {
    return status_of_call([&] {
        non_null(session, "the session");
        SessionOptions guarded = from_c(options);
        guarded.secret = checked_text(non_null(secret, "the secret"), size);
        *session = uvrdma_session_t::open(loop, guarded);
    });
}

void uvrdma_session_close(uvrdma_session_t* session, uvrdma_done_cb closed, void* user) {
    if (!session) return;
    // A close that the loop's owner has cut short never finishes.
    if (session->is_closing && !loop_of(session).is_closed_by_host()) return;
    session->is_closing = true;
    status_of_call([&] {
        session->session->close([session, closed, user] {
            const auto held = session->self; // `closed` may destroy it
            if (closed) closed(0, user);
            if (held->session) free_when_done(session);
        });
    });
}

void uvrdma_session_destroy(uvrdma_session_t* session) {
    if (session) session->destroy();
}

int uvrdma_session_on_log(uvrdma_session_t* session, uvrdma_log_cb write_line, void* user) {
    return status_of_call([&] {
        Callback<void(std::string_view)> writer;
        if (write_line) writer = [=](std::string_view line) { write_line(std::string(line).c_str(), user); };
        session_of(session).on_log(std::move(writer));
    });
}

int uvrdma_session_log(uvrdma_session_t* session, const char* line) {
    return status_of_call([&] { session_of(session).log(non_null(line, "the line")); });
}

int uvrdma_session_counters(const uvrdma_session_t* session, uvrdma_session_counters_t* counters) {
    return status_of_call([&] {
        const SessionCounters now = session_of(session).counters();
        uvrdma_session_counters_t all{};
        all.connections_open = now.connections_open;
        all.connections_accepted = now.connections_accepted;
        all.connections_refused = now.connections_refused;
        all.connections_failed = now.connections_failed;
        all.receive_budget_used = now.receive_budget_used;
        all.registered_bytes = now.registered_bytes;
        all.registrations = now.registrations;
        all.fallbacks = now.fallbacks;
        all.messages_sent = now.messages_sent;
        all.messages_received = now.messages_received;
        all.bytes_sent = now.bytes_sent;
        all.bytes_received = now.bytes_received;
        all.bytes_written = now.bytes_written;
        all.bytes_read = now.bytes_read;
        give_counters(all, counters);
    });
}

int uvrdma_session_walk(uvrdma_session_t* session, uvrdma_walk_cb visit, void* user) {
    return status_of_call([&] {
        non_null(visit, "the callback");
        for (const auto& handle : endpoint_handles(session)) {
            if (!handle->is_released()) visit(handle.get(), user);
        }
    });
}

int uvrdma_allocate(uvrdma_session_t* session, size_t size, uvrdma_buffer_t** buffer) {
    return status_of_call([&] {
        non_null(buffer, "the buffer");
        *buffer = new uvrdma_buffer_t{session_of(session).allocate(size)};
    });
}

void* uvrdma_buffer_data(uvrdma_buffer_t* buffer) {
    return buffer ? buffer->buffer.data() : nullptr;
}

size_t uvrdma_buffer_size(const uvrdma_buffer_t* buffer) {
    return buffer ? buffer->buffer.size() : 0;
}

void uvrdma_buffer_free(uvrdma_buffer_t* buffer) {
    delete buffer;
}

int uvrdma_start_timer(uvrdma_session_t* session, uint64_t delay_ms, uvrdma_done_cb done, void* user,
                       uvrdma_timer_t** timer) {
    return status_of_call([&] {
        non_null(done, "the callback");
        const auto handle = std::make_shared<uvrdma_timer_t>();
        const auto finish = [kept = handle, done, user](const Error& error) { done(report(error), user); };
        handle->timer = start_timer(session_of(session), saturated<std::chrono::milliseconds>(delay_ms), finish);
        if (timer) *timer = handle.get();
    });
}

void uvrdma_timer_unref(uvrdma_timer_t* timer) {
    if (timer) timer->timer.unref();
}

void uvrdma_timer_ref(uvrdma_timer_t* timer) {
    if (timer) timer->timer.ref();
}

void uvrdma_timer_cancel(uvrdma_timer_t* timer) {
    if (timer) timer->timer.cancel();
}
