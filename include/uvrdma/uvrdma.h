/// @file
/// The C API. It follows libuv's conventions, and otherwise the rules of the C++ classes of the same names.
///
/// - A result or status is 0, or a negative libuv error code. `uvrdma_error_message` then has the cause.
/// - A call that returns an error has started nothing, and its callback does not run.
/// - Each callback gets the `user` pointer that was given with it, and runs from the loop.
/// - A handle is valid until you close it, or until its session's close callback has returned.
/// - All calls belong to the loop's thread.

#pragma once

#include <uvrdma/export.h>
#include <uvrdma/version.h>

#include <uv.h>

// NOLINTBEGIN(modernize-*): this is C
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct uvrdma_session_s uvrdma_session_t;   ///< The library's state on one loop.
typedef struct uvrdma_listener_s uvrdma_listener_t; ///< A listening port.
typedef struct uvrdma_endpoint_s uvrdma_endpoint_t; ///< One connection.
typedef struct uvrdma_region_s uvrdma_region_t;     ///< Exposed memory.
typedef struct uvrdma_group_s uvrdma_group_t;       ///< The membership of a multicast group.

/// What carries a connection or a group.
typedef enum {
    UVRDMA_TRANSPORT_AUTOMATIC = 0, ///< What `UVRDMA_TRANSPORT` says, or else verbs first and then software.
    UVRDMA_TRANSPORT_VERBS = 1,     ///< An RDMA device.
    UVRDMA_TRANSPORT_SOFTWARE = 2   ///< The library itself, on TCP or, for a group, on UDP.
} uvrdma_transport_t;

/// What peers may do with exposed memory.
typedef enum {
    UVRDMA_ACCESS_READ = 1,      ///< Peers may read it.
    UVRDMA_ACCESS_WRITE = 2,     ///< Peers may write it.
    UVRDMA_ACCESS_READ_WRITE = 3 ///< Peers may read it, write it and use atomics on it.
} uvrdma_access_t;

/// Settings of a session. Write `{.struct_size = sizeof options, ...}`: a field that is zero has its default.
/// A field that the running library does not know is refused, unless it is zero.
typedef struct {
    size_t struct_size;            ///< Lets later releases add fields.
    uint64_t busy_poll_us;         ///< How long to keep polling an endpoint after its last activity.
    int64_t keep_alive_timeout_ms; ///< The time to notice a dead peer. A negative value means never.
    size_t receive_budget;         ///< How many bytes of unread messages all peers together may have waiting.
} uvrdma_session_options_t;

/// Settings of `uvrdma_listen` and `uvrdma_connect`, written like those of a session.
typedef struct {
    size_t struct_size;           ///< Lets later releases add fields.
    uvrdma_transport_t transport; ///< Forces a transport.
    int plain;                    ///< Chooses the plain protocol, for a peer that does not use uvrdma.
    uint64_t timeout_ms;          ///< The time for setting up a connection.
    uint64_t close_timeout_ms;    ///< The time after which a close aborts.
    uint64_t max_message_size;    ///< The largest message that this side accepts.
    size_t max_queued_bytes;      ///< Operations fail while this much is queued.
    const char* source_address;   ///< The local IP address to connect from.
    size_t receive_size;          ///< On the plain protocol, the size of each receive buffer.
    size_t receive_count;         ///< On the plain protocol, the number of receive buffers.
    uint8_t traffic_class;        ///< The IP traffic class.
} uvrdma_options_t;

/// Settings of `uvrdma_join`, written like those of a session.
typedef struct {
    size_t struct_size;            ///< Lets later releases add fields.
    uvrdma_transport_t transport;  ///< Forces a transport.
    int send_only;                 ///< Joins only to send.
    const char* network_interface; ///< The name or an IP address of the interface to use.
    size_t receive_count;          ///< How many messages may wait for delivery.
    uint8_t hop_limit;             ///< The IP hop limit.
} uvrdma_group_options_t;

/// Names a range of a peer's memory. For a part of it, raise `address` and lower `size`.
typedef struct {
    uint64_t address;       ///< What the owner's transport calls the first byte.
    uint64_t size;          ///< The number of bytes.
    uint32_t rkey;          ///< The number that the owner checks on each access.
    uvrdma_access_t access; ///< What the owner allows.
} uvrdma_remote_key_t;

/// The size of a key in the form that is sent to a peer.
#define UVRDMA_REMOTE_KEY_SIZE 24

/// Is told how something ended.
typedef void (*uvrdma_done_cb)(int status, void* user);
/// Gets a new endpoint, which you must close in the end. After an error, `endpoint` is NULL.
typedef void (*uvrdma_endpoint_cb)(uvrdma_endpoint_t* endpoint, int status, void* user);
/// Gets a message, which is valid during the call. The last call has no message, and its status is `UV_EOF` or an
/// error.
typedef void (*uvrdma_recv_cb)(uvrdma_endpoint_t* endpoint, int status, const void* data, size_t size, void* user);
/// Gets the old value of an atomic's target.
typedef void (*uvrdma_atomic_cb)(int status, uint64_t old_value, void* user);
/// Gets a group's message and its sender, valid during the call. If the group fails, the last call has the error.
typedef void (*uvrdma_group_recv_cb)(uvrdma_group_t* group, int status, const void* data, size_t size,
                                     const char* sender, void* user);

/// The message of the error that this thread was last given. It is valid until the next error.
UVRDMA_API const char* uvrdma_error_message(void);

/// Makes a session on `loop`. Here and below, `options` may be NULL.
UVRDMA_API int uvrdma_session_open(uv_loop_t* loop, const uvrdma_session_options_t* options,
                                   uvrdma_session_t** session);
/// Closes everything gracefully, calls `closed` (if not NULL), and frees the session and all its handles.
/// A call that `closed` makes on one of those handles still gets its callback.
UVRDMA_API void uvrdma_session_close(uvrdma_session_t* session, uvrdma_done_cb closed, void* user);

/// Listens, and gives each client to `on_endpoint`. `listener` may be NULL.
UVRDMA_API int uvrdma_listen(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                             uvrdma_endpoint_cb on_endpoint, void* user, uvrdma_listener_t** listener);
/// The port number, or an error.
UVRDMA_API int uvrdma_listener_port(const uvrdma_listener_t* listener);
/// Stops listening and frees the handle at once. Endpoints go on.
UVRDMA_API void uvrdma_listener_close(uvrdma_listener_t* listener);

/// Connects, and gives `done` the endpoint.
UVRDMA_API int uvrdma_connect(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                              uvrdma_endpoint_cb done, void* user);

/// Sends one message. If you give `done`, the memory must stay valid and unchanged until it runs. If `done` is NULL,
/// the memory is copied, and a failure ends the connection.
UVRDMA_API int uvrdma_send(uvrdma_endpoint_t* endpoint, const void* data, size_t size, uvrdma_done_cb done, void* user);
/// Gives `on_message` each message, and then the end of the connection.
UVRDMA_API int uvrdma_recv_start(uvrdma_endpoint_t* endpoint, uvrdma_recv_cb on_message, void* user);
/// Stops delivery until the next `uvrdma_recv_start`. Messages wait, and so does the news of the connection's end.
UVRDMA_API int uvrdma_recv_stop(uvrdma_endpoint_t* endpoint);
/// Writes to the start of the peer's memory `target`. The memory is lent or copied, as for a send.
UVRDMA_API int uvrdma_write(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const void* data,
                            size_t size, uvrdma_done_cb done, void* user);
/// Fills `data`, which is lent until `done` runs, from the start of the peer's memory `source`.
UVRDMA_API int uvrdma_read(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* source, void* data, size_t size,
                           uvrdma_done_cb done, void* user);
/// Atomically adds to the aligned `uint64_t` at the start of `target`.
UVRDMA_API int uvrdma_fetch_add(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t amount,
                                uvrdma_atomic_cb done, void* user);
/// Atomically replaces the aligned `uint64_t` at the start of `target` by `desired`, if it equals `expected`.
UVRDMA_API int uvrdma_compare_swap(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t expected,
                                   uint64_t desired, uvrdma_atomic_cb done, void* user);
/// Calls `done` once the peer's library has every earlier message and write.
UVRDMA_API int uvrdma_flush(uvrdma_endpoint_t* endpoint, uvrdma_done_cb done, void* user);
/// Ends the connection now. The endpoint must still be closed.
UVRDMA_API void uvrdma_abort(uvrdma_endpoint_t* endpoint);
/// Stops delivery, sends what is queued, ends the connection, calls `closed` (if not NULL) and frees the handle.
UVRDMA_API void uvrdma_close(uvrdma_endpoint_t* endpoint, uvrdma_done_cb closed, void* user);

/// The bytes of unfinished operations, plus a fixed cost for each.
UVRDMA_API size_t uvrdma_queued_bytes(const uvrdma_endpoint_t* endpoint);
/// What carries the connection, which is verbs or software.
UVRDMA_API uvrdma_transport_t uvrdma_transport(const uvrdma_endpoint_t* endpoint);
/// The peer's address, as `host:port`. Valid as long as the handle.
UVRDMA_API const char* uvrdma_peer_address(const uvrdma_endpoint_t* endpoint);

/// Lets peers that are given a key reach `memory`, which must outlive the region.
UVRDMA_API int uvrdma_expose(uvrdma_session_t* session, void* memory, size_t size, uvrdma_access_t access,
                             uvrdma_region_t** region);
/// The key that lets `peer` reach the memory.
UVRDMA_API int uvrdma_region_key(const uvrdma_region_t* region, const uvrdma_endpoint_t* peer,
                                 uvrdma_remote_key_t* key);
/// Revokes every key, and frees the handle at once. No peer touches the memory after this.
UVRDMA_API void uvrdma_region_close(uvrdma_region_t* region);
/// Fills `bytes` with the form of `key` that is sent to a peer, which has `UVRDMA_REMOTE_KEY_SIZE` bytes.
UVRDMA_API int uvrdma_remote_key_to_bytes(const uvrdma_remote_key_t* key, void* bytes);
/// Reads what `uvrdma_remote_key_to_bytes` wrote.
UVRDMA_API int uvrdma_remote_key_from_bytes(const void* bytes, size_t size, uvrdma_remote_key_t* key);

/// Joins a multicast group. `joined`, if not NULL, runs once messages can reach this member.
UVRDMA_API int uvrdma_join(uvrdma_session_t* session, const char* address, const uvrdma_group_options_t* options,
                           uvrdma_done_cb joined, void* user, uvrdma_group_t** group);
/// Sends a copy of one message. Without `done`, a failure ends the membership.
UVRDMA_API int uvrdma_group_send(uvrdma_group_t* group, const void* data, size_t size, uvrdma_done_cb done, void* user);
/// Delivers the group's messages.
UVRDMA_API int uvrdma_group_recv_start(uvrdma_group_t* group, uvrdma_group_recv_cb on_message, void* user);
/// The size of the largest message that can be sent.
UVRDMA_API size_t uvrdma_group_max_size(const uvrdma_group_t* group);
/// Stops delivery, sends what is queued, leaves, calls `closed` (if not NULL) and frees the handle.
UVRDMA_API void uvrdma_group_leave(uvrdma_group_t* group, uvrdma_done_cb closed, void* user);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
