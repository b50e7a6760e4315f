/// @file
/// Listeners, and their clients. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/c/options.h>

// NOLINTBEGIN(modernize-*): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// Gets a client that waits for an answer. You may answer later, and the client is rejected if that takes longer than
/// `timeout_ms`. Answer every request, even too late, because only an answer that returns 0 frees it.
typedef void (*uvrdma_request_cb)(uvrdma_request_t* request, void* user);

/// Listens, and gives each client to `on_endpoint`. `listener` may be NULL.
UVRDMA_API int uvrdma_listen(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                             uvrdma_endpoint_cb on_endpoint, void* user, uvrdma_listener_t** listener);
/// Takes an equal share of the clients of another session's `listener`, which may live on another thread. That
/// thread must not free the handle during this call. `share` may be NULL.
UVRDMA_API int uvrdma_share(uvrdma_session_t* session, const uvrdma_listener_t* listener,
                            const uvrdma_share_options_t* options, uvrdma_endpoint_cb on_endpoint, void* user,
                            uvrdma_listener_t** share);
/// Lets `decide` answer each client. Without it, or with NULL, all clients are accepted.
UVRDMA_API int uvrdma_listener_on_request(uvrdma_listener_t* listener, uvrdma_request_cb decide, void* user);
/// The address, as `host:port`, with the port that was chosen for port 0. The host is empty for all interfaces.
UVRDMA_API const char* uvrdma_listener_address(const uvrdma_listener_t* listener);
/// The port number, or an error.
UVRDMA_API int uvrdma_listener_port(const uvrdma_listener_t* listener);
/// Calls `closed` once listening has stopped, as it does for a share when the original closes. This frees nothing.
UVRDMA_API int uvrdma_listener_on_close(uvrdma_listener_t* listener, uvrdma_done_cb closed, void* user);
/// Lets `uv_run` return although the listener is open, as `uv_unref` does. Its endpoints are referenced.
UVRDMA_API void uvrdma_listener_unref(uvrdma_listener_t* listener);
/// Undoes `uvrdma_listener_unref`.
UVRDMA_API void uvrdma_listener_ref(uvrdma_listener_t* listener);
/// Stops listening and frees the handle at once. Endpoints go on.
UVRDMA_API void uvrdma_listener_close(uvrdma_listener_t* listener);

/// The client's private data.
UVRDMA_API const void* uvrdma_request_private_data(const uvrdma_request_t* request, size_t* size);
/// The client's address, as `host:port`.
UVRDMA_API const char* uvrdma_request_peer_address(const uvrdma_request_t* request);
/// Lets the client in, and sends it `private_data` or, if that is NULL, the listener's. The endpoint goes to the
/// listener's callback, unless you give `done`, which also hears if the connection does not come up.
UVRDMA_API int uvrdma_request_accept(uvrdma_request_t* request, const void* private_data, size_t size,
                                     uvrdma_endpoint_cb done, void* user);
/// Turns the client away, and sends it `private_data`, which may be empty.
UVRDMA_API int uvrdma_request_reject(uvrdma_request_t* request, const void* private_data, size_t size);
/// Passes the client unanswered to `share`, which comes from `uvrdma_share` and may live on another thread. That
/// thread must not free the handle during this call. If the share is closed or full, the client is rejected.
UVRDMA_API int uvrdma_request_hand_to(uvrdma_request_t* request, const uvrdma_listener_t* share);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
