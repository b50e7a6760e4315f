/// @file
/// Sessions, and connecting. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/c/options.h>

// NOLINTBEGIN(modernize-*): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// What a session holds now, and what it has done so far. Set `struct_size` before you ask for it.
typedef struct {
    size_t struct_size;            ///< Lets later releases add fields. Those that the library lacks become 0.
    uint64_t connections_open;     ///< The number of endpoints that `uvrdma_session_walk` visits.
    uint64_t connections_accepted; ///< Clients whose endpoints this session was given.
    uint64_t connections_refused;  ///< Clients that were turned away: by you, for the secret or by a limit.
    uint64_t connections_failed;   ///< Handshakes of either side, and connections, that ended in an error.
    uint64_t receive_budget_used;  ///< The bytes of `receive_budget` that are taken now.
    uint64_t registered_bytes;     ///< The memory that is registered with RDMA devices now, regions included.
    uint64_t registrations;        ///< The number of ranges that this memory is registered in.
    uint64_t fallbacks;            ///< Connects that were free to use verbs, and succeeded on software.
    uint64_t messages_sent;        ///< The sum of `messages_sent` of all endpoints, open or ended.
    uint64_t messages_received;    ///< The same for `messages_received`.
    uint64_t bytes_sent;           ///< The same for `bytes_sent`.
    uint64_t bytes_received;       ///< The same for `bytes_received`.
    uint64_t bytes_written;        ///< The same for `bytes_written`.
    uint64_t bytes_read;           ///< The same for `bytes_read`.
} uvrdma_session_counters_t;

/// Gets a line of the log, which is valid during the call.
typedef void (*uvrdma_log_cb)(const char* line, void* user);
/// Is shown one endpoint.
typedef void (*uvrdma_walk_cb)(uvrdma_endpoint_t* endpoint, void* user);
/// Writes at most `capacity` bytes of private data to `data`, and returns their number. A negative result fails the
/// connect with that status. `source` is for `uvrdma_region_key_for_source`, and is valid during the call.
typedef int (*uvrdma_private_data_cb)(const uvrdma_key_source_t* source, void* data, size_t capacity, void* user);

/// Makes a session on `loop`.
UVRDMA_API int uvrdma_session_open(uv_loop_t* loop, const uvrdma_session_options_t* options,
                                   uvrdma_session_t** session);
/// Makes a session that connects and accepts only where the peer has the same secret, of 16 to 4,096 bytes.
/// Its connections on TCP are encrypted, which `uvrdma_is_encrypted` tells.
UVRDMA_API int uvrdma_session_open_with_secret(uv_loop_t* loop, const uvrdma_session_options_t* options,
                                               const void* secret, size_t size, uvrdma_session_t** session);
/// Closes everything gracefully, calls `closed` (if not NULL), and frees the session and all its handles.
/// A call that `closed` makes on one of those handles still gets its callback. If the loop's handles are closed
/// before `closed` has run, it never runs, and you must close or destroy the session again.
UVRDMA_API void uvrdma_session_close(uvrdma_session_t* session, uvrdma_done_cb closed, void* user);
/// Aborts everything, stops all access to your memory, and frees the session and all its handles at once. No more of
/// its callbacks run, not even those of closes. Let `uv_run` return once more before `uv_loop_close`.
UVRDMA_API void uvrdma_session_destroy(uvrdma_session_t* session);

/// Gives `write_line` what no other callback hears of, such as a failed handshake. Without one, or after NULL, the
/// lines that tell of lost work go to standard error, unless the variable `UVRDMA_LOG` is `off`.
UVRDMA_API int uvrdma_session_on_log(uvrdma_session_t* session, uvrdma_log_cb write_line, void* user);
/// Lets a layer tell of lost work in the same way.
UVRDMA_API int uvrdma_session_log(uvrdma_session_t* session, const char* line);
/// Fills `counters`.
UVRDMA_API int uvrdma_session_counters(const uvrdma_session_t* session, uvrdma_session_counters_t* counters);
/// Before it returns, shows `visit` each endpoint whose end has not come, oldest first. `visit` may close them.
UVRDMA_API int uvrdma_session_walk(uvrdma_session_t* session, uvrdma_walk_cb visit, void* user);

/// Connects, and gives `done` the endpoint.
UVRDMA_API int uvrdma_connect(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                              uvrdma_endpoint_cb done, void* user);
/// The same, with two extras that may each be NULL. `attempt` gets a handle, which is valid until `done` has
/// returned. `make_private_data` takes the place of the options' private data, so that this may hold keys. It runs
/// before the request on each transport and address that is tried.
UVRDMA_API int uvrdma_connect_ex(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                                 uvrdma_private_data_cb make_private_data, uvrdma_endpoint_cb done, void* user,
                                 uvrdma_attempt_t** attempt);
/// Connects, gives the endpoint to `on_endpoint`, and does so again each time that the connection has ended. Nothing is
/// replayed, and failures go to the log. Unless `attempt` is NULL, it gets a handle, which is valid until it is
/// cancelled.
UVRDMA_API int uvrdma_keep_connected(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                                     uvrdma_endpoint_cb on_endpoint, void* user, uvrdma_attempt_t** attempt);
/// Makes the callback of a connect run with `UV_ECANCELED`, unless it is running already. For `uvrdma_keep_connected`,
/// it stops the connecting and frees the handle, and the last endpoint goes on.
UVRDMA_API void uvrdma_attempt_cancel(uvrdma_attempt_t* attempt);
/// In the attempt's callback, the private data with which the listener has rejected or accepted this side.
UVRDMA_API const void* uvrdma_attempt_private_data(const uvrdma_attempt_t* attempt, size_t* size);

/// Allocates zeroed memory that stays registered with the RDMA device once it is used, which spares large messages,
/// reads and writes a copy.
/// Unlike other handles, the buffer outlives its session, and you may use and free it on any thread.
UVRDMA_API int uvrdma_allocate(uvrdma_session_t* session, size_t size, uvrdma_buffer_t** buffer);
/// The first byte, aligned for any standard type.
UVRDMA_API void* uvrdma_buffer_data(uvrdma_buffer_t* buffer);
/// The number of bytes.
UVRDMA_API size_t uvrdma_buffer_size(const uvrdma_buffer_t* buffer);
/// Frees the memory and the handle.
UVRDMA_API void uvrdma_buffer_free(uvrdma_buffer_t* buffer);

/// Calls `done` once `delay_ms` have passed, or with `UV_ECANCELED` if the session closes first.
/// Unless `timer` is NULL, it gets a handle, which is valid until `done` has returned.
UVRDMA_API int uvrdma_start_timer(uvrdma_session_t* session, uint64_t delay_ms, uvrdma_done_cb done, void* user,
                                  uvrdma_timer_t** timer);
/// Lets `uv_run` return although the timer runs, as `uv_unref` does.
UVRDMA_API void uvrdma_timer_unref(uvrdma_timer_t* timer);
/// Undoes `uvrdma_timer_unref`.
UVRDMA_API void uvrdma_timer_ref(uvrdma_timer_t* timer);
/// Makes the timer's callback run with `UV_ECANCELED`, unless it is running already.
UVRDMA_API void uvrdma_timer_cancel(uvrdma_timer_t* timer);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
