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
    const auto c_options = read_options(given_options);
    SessionOptions options;
    set_unless_zero(options.busy_poll, c_options.busy_poll_us);
    set_unless_zero(options.keep_alive_timeout, c_options.keep_alive_timeout_ms);
    if (c_options.keep_alive_timeout_ms < 0) options.keep_alive_timeout = {};
    set_unless_zero(options.receive_budget, c_options.receive_budget);
    return options;
}

Options from_c(const uvrdma_options_t* given_options) {
    const auto c_options = read_options(given_options);
    Options options{.transport = c::from_c(c_options.transport),
                    .protocol = c_options.plain ? Protocol::plain : Protocol::framed};
    set_unless_zero(options.timeout, c_options.timeout_ms);
    set_unless_zero(options.close_timeout, c_options.close_timeout_ms);
    set_unless_zero(options.max_message_size, c_options.max_message_size);
    set_unless_zero(options.max_queued_bytes, c_options.max_queued_bytes);
    set_unless_zero(options.source_address, c_options.source_address);
    set_unless_zero(options.receive_size, c_options.receive_size);
    set_unless_zero(options.receive_count, c_options.receive_count);
    set_unless_zero(options.traffic_class, c_options.traffic_class);
    return options;
}

/// Frees a closed session, but first runs the callbacks of the calls that its last callback made.
void free_when_done(uvrdma_session_t* session) {
    const bool has_callbacks = detail::Internals::core(session->session).loop()->has_tasks();
    const auto close_again = [session] { session->session.close([session] { free_when_done(session); }); };
    if (has_callbacks && status_of_call(close_again) == 0) return;
    delete session;
}

} // namespace

int uvrdma_session_open(uv_loop_t* loop, const uvrdma_session_options_t* options, uvrdma_session_t** session) {
    return status_of_call([&] {
        non_null(session, "the session");
        *session = new uvrdma_session_t(loop, from_c(options));
    });
}

void uvrdma_session_close(uvrdma_session_t* session, uvrdma_done_cb closed, void* user) {
    if (!session || session->is_closing) return;
    session->is_closing = true;
    status_of_call([&] {
        session->session.close([session, closed, user] {
            if (closed) closed(0, user);
            free_when_done(session);
        });
    });
}

int uvrdma_listen(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                  uvrdma_endpoint_cb on_endpoint, void* user, uvrdma_listener_t** listener) {
    return status_of_call([&] {
        non_null(on_endpoint, "the callback");
        const auto serve = [=](const Endpoint& client) { on_endpoint(adopt(*session, client), 0, user); };
        auto handle = std::make_unique<uvrdma_listener_t>();
        non_null(session, "the session");
        handle->listener = session->session.listen(non_null(address, "the address"), serve, from_c(options));
        if (listener) *listener = session->keep(std::move(handle));
    });
}

int uvrdma_listener_port(const uvrdma_listener_t* listener) {
    if (!listener) return status_of_call([] { refuse("the listener is NULL"); });
    return listener->listener.port();
}

void uvrdma_listener_close(uvrdma_listener_t* listener) {
    if (!listener) return;
    status_of_call([&] { listener->listener.close(); });
    listener->release();
}

int uvrdma_connect(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                   uvrdma_endpoint_cb done, void* user) {
    return status_of_call([&] {
        non_null(done, "the callback");
        non_null(session, "the session");
        if (session->is_closing) throw Error(Errc::closed, "the session is closed");
        const auto finish = [=](const Error& error, const Endpoint& server) {
            uvrdma_endpoint_t* endpoint = error ? nullptr : adopt(*session, server);
            done(endpoint, report(error), user);
        };
        session->session.connect(non_null(address, "the address"), finish, from_c(options));
    });
}
