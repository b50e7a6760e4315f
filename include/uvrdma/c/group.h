/// @file
/// Multicast. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/c/options.h>

// NOLINTBEGIN(modernize-*): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// Gets a group's message and its sender, valid during the call. If the group fails, the last call has the error.
typedef void (*uvrdma_group_recv_cb)(uvrdma_group_t* group, int status, const void* data, size_t size,
                                     const char* sender, void* user);

/// Joins a multicast group. `joined`, if not NULL, runs once messages can reach this member.
UVRDMA_API int uvrdma_join(uvrdma_session_t* session, const char* address, const uvrdma_group_options_t* options,
                           uvrdma_done_cb joined, void* user, uvrdma_group_t** group);
/// Sends a copy of one message. Without `done`, a failure ends the membership.
UVRDMA_API int uvrdma_group_send(uvrdma_group_t* group, const void* data, size_t size, uvrdma_done_cb done, void* user);
/// Calls `done` once the queue is at most half full. The rules of `uvrdma_drain` apply.
UVRDMA_API int uvrdma_group_drain(uvrdma_group_t* group, uvrdma_done_cb done, void* user);
/// Delivers the group's messages.
UVRDMA_API int uvrdma_group_recv_start(uvrdma_group_t* group, uvrdma_group_recv_cb on_message, void* user);
/// Calls `closed` once the membership has ended. The handle must still be freed by `uvrdma_group_leave`.
UVRDMA_API int uvrdma_group_on_close(uvrdma_group_t* group, uvrdma_done_cb closed, void* user);
/// Stops delivery, sends what is queued, leaves, calls `closed` (if not NULL) and frees the handle.
UVRDMA_API void uvrdma_group_leave(uvrdma_group_t* group, uvrdma_done_cb closed, void* user);

/// Lets `uv_run` return although this member is in the group. The rules of `uvrdma_unref` apply.
UVRDMA_API void uvrdma_group_unref(uvrdma_group_t* group);
/// Undoes `uvrdma_group_unref`.
UVRDMA_API void uvrdma_group_ref(uvrdma_group_t* group);

/// Whether sends are still accepted.
UVRDMA_API int uvrdma_group_is_open(const uvrdma_group_t* group);
/// The size of the largest message that can be sent.
UVRDMA_API size_t uvrdma_group_max_size(const uvrdma_group_t* group);
/// What carries the messages, which is verbs or software.
UVRDMA_API uvrdma_transport_t uvrdma_group_transport(const uvrdma_group_t* group);
/// Why the group does not use verbs. It is empty if it does, or was not free to choose.
UVRDMA_API const char* uvrdma_group_fallback_reason(const uvrdma_group_t* group);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
