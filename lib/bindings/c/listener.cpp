#include "bindings/c/endpoint_handle.hpp"
#include "bindings/c/options.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

/// Another thread may read it, so it does not change once it is made.
struct uvrdma_listener_s : Handle {
    Listener listener;
    std::string address;
    std::string private_data;
};

namespace {

/// `start` is given the callback for clients, and returns the listener.
template <class Start>
void open_listener(uvrdma_session_t* session, const std::string& private_data, uvrdma_endpoint_cb on_endpoint,
                   void* user, uvrdma_listener_t** result, const Start& start) {
    non_null(on_endpoint, "the callback");
    const auto serve = [=](const Endpoint& client) { on_endpoint(adopt(*session, client), 0, user); };
    auto* made = non_null(session, "the session")->make<uvrdma_listener_t>([&](uvrdma_listener_t& handle) {
        handle.private_data = private_data;
        handle.listener = start(serve);
        try {
            handle.address = handle.listener.address();
        } catch (const std::bad_alloc&) {
            handle.listener.close();
            throw;
        }
    });
    if (result) {
        *result = made;
    } else {
        made->release();
    }
}

uvrdma_request_t* adopt(const uvrdma_listener_t& listener, const Request& request) {
    return listener.owner->make<uvrdma_request_t>([&](uvrdma_request_t& handle) {
        handle.request = request;
        handle.private_data = request.private_data();
        handle.peer_address = request.peer_address();
        handle.listeners_private_data = listener.private_data;
    });
}

template <class Answer> int answer_and_free(uvrdma_request_t* request, const Answer& answer) {
    return status_of_call([&] {
        answer(*non_null(request, "the request")->request);
        request->release();
    });
}

} // namespace

int uvrdma_listen(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                  uvrdma_endpoint_cb on_endpoint, void* user, uvrdma_listener_t** listener) {
    return status_of_call([&] {
        non_null(address, "the address");
        const Options settings = from_c(options);
        open_listener(session, settings.private_data, on_endpoint, user, listener,
                      [&](const auto& serve) { return session->session->listen(address, serve, settings); });
    });
}

int uvrdma_share(uvrdma_session_t* session, const uvrdma_listener_t* listener, const uvrdma_share_options_t* options,
                 uvrdma_endpoint_cb on_endpoint, void* user, uvrdma_listener_t** share) {
    return status_of_call([&] {
        non_null(listener, "the listener");
        const ShareOptions settings = from_c(options);
        open_listener(session, listener->private_data, on_endpoint, user, share,
                      [&](const auto& serve) { return session->session->share(listener->listener, serve, settings); });
    });
}

int uvrdma_listener_on_request(uvrdma_listener_t* listener, uvrdma_request_cb decide, void* user) {
    return status_of_call([&] {
        Callback<void(Request)> ask;
        if (decide) ask = [=](const Request& request) { decide(adopt(*listener, request), user); };
        non_null(listener, "the listener")->listener.on_request(std::move(ask));
    });
}

const char* uvrdma_listener_address(const uvrdma_listener_t* listener) {
    return listener ? listener->address.c_str() : "";
}

int uvrdma_listener_port(const uvrdma_listener_t* listener) {
    if (!listener) return status_of_call([] { refuse("the listener is NULL"); });
    return listener->listener.port();
}

int uvrdma_listener_on_close(uvrdma_listener_t* listener, uvrdma_done_cb closed, void* user) {
    return status_of_call([&] {
        Callback<void()> tell;
        if (closed) tell = [=] { closed(0, user); };
        non_null(listener, "the listener")->listener.on_close(std::move(tell));
    });
}

void uvrdma_listener_unref(uvrdma_listener_t* listener) {
    if (listener) listener->listener.unref();
}

void uvrdma_listener_ref(uvrdma_listener_t* listener) {
    if (listener) listener->listener.ref();
}

void uvrdma_listener_close(uvrdma_listener_t* listener) {
    if (!listener) return;
    status_of_call([&] { listener->listener.close(); });
    listener->release();
}

const void* uvrdma_request_private_data(const uvrdma_request_t* request, size_t* size) {
    return give_bytes(request ? request->private_data : std::string_view(), size);
}

const char* uvrdma_request_peer_address(const uvrdma_request_t* request) {
    return request ? request->peer_address.c_str() : "";
}

int uvrdma_request_accept(uvrdma_request_t* request, const void* private_data, size_t size, uvrdma_endpoint_cb done,
                          void* user) {
    return answer_and_free(request, [&](const Request& client) {
        const std::string_view given = checked_text(private_data, size);
        const std::string_view answer = private_data ? given : request->listeners_private_data;
        if (!done) {
            client.accept(answer);
            return;
        }
        client.accept(answer, [session = request->owner, done, user](const Error& error, const Endpoint& endpoint) {
            report_endpoint(*session, error, endpoint, done, user);
        });
    });
}

int uvrdma_request_reject(uvrdma_request_t* request, const void* private_data, size_t size) {
    return answer_and_free(request, [&](const Request& client) { client.reject(checked_text(private_data, size)); });
}

int uvrdma_request_hand_to(uvrdma_request_t* request, const uvrdma_listener_t* share) {
    return answer_and_free(request,
                           [&](const Request& client) { client.hand_to(non_null(share, "the share")->listener); });
}
