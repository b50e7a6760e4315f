#include "bindings/c/handles.hpp"
#include "endpoint/internals.hpp"
#include "session/session_core.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

struct uvrdma_listener_s : Handle {
    Listener listener;
};

namespace {

SessionOptions from_c(const uvrdma_session_options_t* given_options) {
    const auto set = widened(given_options);
    SessionOptions options;
    set_unless_zero(options.busy_poll, set.busy_poll_us);
    set_unless_zero(options.keep_alive_timeout, set.keep_alive_timeout_ms);
    if (set.keep_alive_timeout_ms < 0) options.keep_alive_timeout = {};
    set_unless_zero(options.receive_budget, set.receive_budget);
    return options;
}

Options from_c(const uvrdma_options_t* given_options) {
    const auto set = widened(given_options);
    Options options{.transport = c::from_c(set.transport), .protocol = set.plain ? Protocol::plain : Protocol::framed};
    set_unless_zero(options.timeout, set.timeout_ms);
    set_unless_zero(options.close_timeout, set.close_timeout_ms);
    set_unless_zero(options.max_message_size, set.max_message_size);
    set_unless_zero(options.max_queued_bytes, set.max_queued_bytes);
    set_unless_zero(options.source_address, set.source_address);
    set_unless_zero(options.receive_size, set.receive_size);
    set_unless_zero(options.receive_count, set.receive_count);
    set_unless_zero(options.traffic_class, set.traffic_class);
    return options;
}

/// Frees a closed session, but first runs the callbacks of the calls that its last callback made.
void free_when_done(uvrdma_session_t* session) {
    const bool has_callbacks = detail::Internals::core(session->session).loop()->has_tasks();
    const auto close_again = [session] { session->session.close([session] { free_when_done(session); }); };
    if (!has_callbacks || guarded(close_again) != 0) delete session;
}

} // namespace

int uvrdma_session_open(uv_loop_t* loop, const uvrdma_session_options_t* options, uvrdma_session_t** session) {
    return guarded([&] {
        given(session, "the session");
        *session = new uvrdma_session_t(loop, from_c(options));
    });
}

void uvrdma_session_close(uvrdma_session_t* session, uvrdma_done_cb closed, void* user) {
    if (!session || std::exchange(session->is_closing, true)) return;
    guarded([&] {
        session->session.close([session, closed, user] {
            if (closed) closed(0, user);
            free_when_done(session);
        });
    });
}

int uvrdma_listen(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                  uvrdma_endpoint_cb on_endpoint, void* user, uvrdma_listener_t** listener) {
    return guarded([&] {
        given(on_endpoint, "the callback");
        const auto serve = [=](const Endpoint& client) { on_endpoint(adopt(*session, client), 0, user); };
        auto handle = std::make_unique<uvrdma_listener_t>();
        handle->listener =
            given(session, "the session")->session.listen(given(address, "the address"), serve, from_c(options));
        if (listener) *listener = session->keep(std::move(handle));
    });
}

int uvrdma_listener_port(const uvrdma_listener_t* listener) {
    return listener ? listener->listener.port() : guarded([] { refuse("the listener is NULL"); });
}

void uvrdma_listener_close(uvrdma_listener_t* listener) {
    if (!listener) return;
    guarded([&] { listener->listener.close(); });
    listener->release();
}

int uvrdma_connect(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                   uvrdma_endpoint_cb done, void* user) {
    return guarded([&] {
        given(done, "the callback");
        if (given(session, "the session")->is_closing) throw Error(Errc::closed, "the session is closed");
        const auto finish = [=](const Error& error, const Endpoint& server) {
            done(error ? nullptr : adopt(*session, server), report(error), user);
        };
        session->session.connect(given(address, "the address"), finish, from_c(options));
    });
}
