/// @file
/// Requests and their replies, with deadlines. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/c/common.h>

// NOLINTBEGIN(modernize-*): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// Settings of `uvrdma_calls_init`, written like those of a session. Give both sides the same.
typedef struct {
    size_t struct_size;       ///< Lets later releases add fields.
    size_t max_size;          ///< The largest request or reply.
    size_t max_open_calls;    ///< How many calls may be with the peer at once, and with this side.
    size_t max_waiting_bytes; ///< Further calls wait on this side. New ones fail while this many bytes wait.
} uvrdma_call_limits_t;

/// Settings of one call, written like those of a session.
typedef struct {
    size_t struct_size; ///< Lets later releases add fields.
    int64_t timeout_ms; ///< The time after which the call fails with `UV_ETIMEDOUT`. If negative, it has passed.
    /// Runs after the call's callback, with the same `user`, once the peer is done with the call or the connection has
    /// ended. A timeout or a cancel does not revoke a key in the request, so reuse that memory only then.
    uvrdma_done_cb on_settled;
} uvrdma_call_options_t;

/// Gets a call that the peer has made. You may answer later. Answer every call, even one that is cancelled or whose
/// endpoint is closed, because only an answer that returns 0 frees it.
typedef void (*uvrdma_call_cb)(uvrdma_call_t* call, void* user);
/// Gets a reply, which is valid during the callback, or else the failure.
typedef void (*uvrdma_reply_cb)(int status, const void* data, size_t size, void* user);

/// Makes `endpoint` carry calls, as the peer must too. They take over its messages, so the functions that send and
/// receive those fail from now on. Close it as any other. It fails for the plain protocol.
UVRDMA_API int uvrdma_calls_init(uvrdma_endpoint_t* endpoint, const uvrdma_call_limits_t* limits);
/// Gives `handler` each of the peer's calls. Until then they fail with `UV_ENOTSUP`, so do this before you return to
/// the loop.
UVRDMA_API int uvrdma_calls_serve(uvrdma_endpoint_t* endpoint, uvrdma_call_cb handler, void* user);
/// Sends a copy of `request`, and gives `done` the reply. Unless `ticket` is NULL, it gets a handle, which is valid
/// until `done` has returned.
UVRDMA_API int uvrdma_calls_call(uvrdma_endpoint_t* endpoint, uint32_t method, const void* request, size_t size,
                                 const uvrdma_call_options_t* options, uvrdma_reply_cb done, void* user,
                                 uvrdma_ticket_t** ticket);
/// Makes the call's callback run with `UV_ECANCELED`, unless the call has ended already.
UVRDMA_API void uvrdma_ticket_cancel(uvrdma_ticket_t* ticket);

/// The number that the caller chose.
UVRDMA_API uint32_t uvrdma_call_method(const uvrdma_call_t* call);
/// The caller's bytes, aligned for any standard type.
UVRDMA_API const void* uvrdma_call_request(const uvrdma_call_t* call, size_t* size);
/// What is left of the caller's timeout, in the terms of `timeout_ms`: 0 if it has none, and negative if it has passed.
UVRDMA_API int64_t uvrdma_call_time_left_ms(const uvrdma_call_t* call);
/// Whether the caller has given up, or the connection has ended.
UVRDMA_API int uvrdma_call_is_cancelled(const uvrdma_call_t* call);
/// Calls `cancelled` with the cause once that is so. It never runs after the call has been answered.
UVRDMA_API int uvrdma_call_on_cancel(uvrdma_call_t* call, uvrdma_done_cb cancelled, void* user);
/// Answers with a copy of `reply`.
UVRDMA_API int uvrdma_call_reply(uvrdma_call_t* call, const void* reply, size_t size);
/// Makes the call fail with `status`: a libuv code such as `UV_ENOENT`, or any negative `errno` such as `-EDQUOT`.
/// The caller gets that `errno`. A code that stands for none on its system, such as `UV_EOF`, arrives as `UV_EIO`.
/// The caller's message has the first 1,024 bytes of `why`. If that is NULL, it has the usual words for the `errno`.
UVRDMA_API int uvrdma_call_fail(uvrdma_call_t* call, int status, const char* why);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
