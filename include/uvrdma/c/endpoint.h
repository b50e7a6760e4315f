/// @file
/// What is done on one connection. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/c/options.h>
#include <uvrdma/c/region.h>

// NOLINTBEGIN(modernize-*): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// One piece of a `uvrdma_write_many` or a `uvrdma_read_many`. This struct never grows.
typedef struct {
    uint64_t local;  ///< Its offset in this side's memory.
    uint64_t remote; ///< Its offset in the peer's memory.
    uint64_t size;   ///< The number of bytes.
} uvrdma_segment_t;

/// What an endpoint has done so far. Set `struct_size` before you ask for it.
typedef struct {
    size_t struct_size;         ///< Lets later releases add fields. Those that the library lacks become 0.
    uint64_t messages_sent;     ///< Messages handed to the transport.
    uint64_t messages_received; ///< Messages delivered.
    uint64_t bytes_sent;        ///< The bytes of `messages_sent`.
    uint64_t bytes_received;    ///< The bytes of `messages_received`.
    uint64_t bytes_written;     ///< The bytes of finished writes.
    uint64_t bytes_read;        ///< The bytes of finished reads.
    uint64_t credit_stalls;     ///< How often sending had to wait until the peer had room.
    uint64_t registered_bytes;  ///< The locked memory that it holds now, without regions or allocated buffers.
} uvrdma_counters_t;

/// Gets a message, which is valid during the call. The last call has no message, and its status is `UV_EOF` or an
/// error.
typedef void (*uvrdma_recv_cb)(uvrdma_endpoint_t* endpoint, int status, const void* data, size_t size, void* user);
/// Lends the memory for the next message, which has `size` bytes, by setting `buf`. If you lend too little, the
/// connection ends with `UV_EMSGSIZE`. If you leave `buf->base` NULL, delivery stops as after `uvrdma_recv_stop`,
/// unless the message is empty.
typedef void (*uvrdma_alloc_cb)(uvrdma_endpoint_t* endpoint, size_t size, uv_buf_t* buf, void* user);
/// Gets lent memory back, with a message of `size` bytes. The last call has `UV_EOF` or an error, and `data` is then
/// a loan that was not filled, or NULL. Each loan comes back once, even after `uvrdma_close`.
typedef void (*uvrdma_recv_into_cb)(uvrdma_endpoint_t* endpoint, int status, void* data, size_t size, void* user);
/// Gets the old value of an atomic's target.
typedef void (*uvrdma_atomic_cb)(int status, uint64_t old_value, void* user);

/// Sends one message. If you give `done`, the memory must stay valid and unchanged until it runs. If `done` is NULL,
/// the memory is copied, and a failure ends the connection.
UVRDMA_API int uvrdma_send(uvrdma_endpoint_t* endpoint, const void* data, size_t size, uvrdma_done_cb done, void* user);
/// Sends the contents of `bufs` as one message. The array itself is copied.
UVRDMA_API int uvrdma_sendv(uvrdma_endpoint_t* endpoint, const uv_buf_t bufs[], unsigned int nbufs, uvrdma_done_cb done,
                            void* user);
/// Gives `on_message` each message, and then the end of the connection.
UVRDMA_API int uvrdma_recv_start(uvrdma_endpoint_t* endpoint, uvrdma_recv_cb on_message, void* user);
/// Takes the place of `uvrdma_recv_start`, and delivers each message into memory that `place` lends.
UVRDMA_API int uvrdma_recv_into_start(uvrdma_endpoint_t* endpoint, uvrdma_alloc_cb place,
                                      uvrdma_recv_into_cb on_message, void* user);
/// Stops delivery until it is started again. Messages wait, and so does the news of the connection's end.
UVRDMA_API int uvrdma_recv_stop(uvrdma_endpoint_t* endpoint);

/// Writes to the start of the peer's memory `target`. The memory is lent or copied, as for a send.
UVRDMA_API int uvrdma_write(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const void* data,
                            size_t size, uvrdma_done_cb done, void* user);
/// Writes the contents of `bufs`, one behind the other.
UVRDMA_API int uvrdma_writev(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const uv_buf_t bufs[],
                             unsigned int nbufs, uvrdma_done_cb done, void* user);
/// Writes as `uvrdma_writev` does, then sends a copy of `notice`: when the peer receives it, the data is in place.
UVRDMA_API int uvrdma_write_and_notify(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target,
                                       const uv_buf_t bufs[], unsigned int nbufs, const void* notice,
                                       size_t notice_size, uvrdma_done_cb done, void* user);
/// Writes each of the `segments` from `data`, which is lent until `done` runs, to `target`, as one operation.
/// The list is copied. A segment that is out of bounds fails the batch with `UV_ERANGE` before anything moves.
UVRDMA_API int uvrdma_write_many(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const void* data,
                                 size_t size, const uvrdma_segment_t segments[], size_t count, uvrdma_done_cb done,
                                 void* user);
/// Fills `data`, which is lent until `done` runs, from the start of the peer's memory `source`.
UVRDMA_API int uvrdma_read(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* source, void* data, size_t size,
                           uvrdma_done_cb done, void* user);
/// Reads each of the `segments` from `source` to `data`. The rules of `uvrdma_write_many` apply.
UVRDMA_API int uvrdma_read_many(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* source, void* data, size_t size,
                                const uvrdma_segment_t segments[], size_t count, uvrdma_done_cb done, void* user);
/// Atomically adds to the aligned `uint64_t` at the start of `target`.
UVRDMA_API int uvrdma_fetch_add(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t amount,
                                uvrdma_atomic_cb done, void* user);
/// Atomically replaces the aligned `uint64_t` at the start of `target` by `desired`, if it equals `expected`.
UVRDMA_API int uvrdma_compare_swap(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t expected,
                                   uint64_t desired, uvrdma_atomic_cb done, void* user);
/// Calls `done` once the peer's library has every earlier message and write.
UVRDMA_API int uvrdma_flush(uvrdma_endpoint_t* endpoint, uvrdma_done_cb done, void* user);
/// Calls `done` once the queue is at most half full, so that more can be started. If the endpoint is no longer open by
/// then, `done` gets its error, or `UV_ENOTCONN`. Lent memory does not fill the queue, so bound that by its callbacks.
UVRDMA_API int uvrdma_drain(uvrdma_endpoint_t* endpoint, uvrdma_done_cb done, void* user);

/// Calls `closed` once the connection has ended, and the messages that arrived whole have been delivered. Its status
/// is 0 after a graceful close by either side. The endpoint must still be closed.
UVRDMA_API int uvrdma_on_close(uvrdma_endpoint_t* endpoint, uvrdma_done_cb closed, void* user);
/// Ends the connection now. The endpoint must still be closed.
UVRDMA_API void uvrdma_abort(uvrdma_endpoint_t* endpoint);
/// The same, but the messages that have arrived whole are still delivered, as after a failure.
UVRDMA_API void uvrdma_abort_operations(uvrdma_endpoint_t* endpoint);
/// Stops delivery, sends what is queued, ends the connection, calls `closed` (if not NULL) and frees the handle.
/// A second close before then does nothing.
UVRDMA_API void uvrdma_close(uvrdma_endpoint_t* endpoint, uvrdma_done_cb closed, void* user);

/// Lets `uv_run` return although the endpoint is open, as `uv_unref` does for a socket. Its unfinished operations, and
/// a close that is under way, still keep the loop running.
UVRDMA_API void uvrdma_unref(uvrdma_endpoint_t* endpoint);
/// Undoes `uvrdma_unref`.
UVRDMA_API void uvrdma_ref(uvrdma_endpoint_t* endpoint);

/// The session that the endpoint belongs to.
UVRDMA_API uvrdma_session_t* uvrdma_endpoint_session(const uvrdma_endpoint_t* endpoint);
/// Whether operations are still accepted.
UVRDMA_API int uvrdma_is_open(const uvrdma_endpoint_t* endpoint);
/// Whether messages or writes have gone out that no flush and no graceful close has confirmed.
UVRDMA_API int uvrdma_has_unconfirmed_work(const uvrdma_endpoint_t* endpoint);
/// Whether messages have arrived, or begun to, that have not been delivered.
UVRDMA_API int uvrdma_has_unread_messages(const uvrdma_endpoint_t* endpoint);
/// For a layer that has nobody to pass the endpoint's failure on to. It logs that as if no callback had been told.
UVRDMA_API void uvrdma_log_unheard_end(const uvrdma_endpoint_t* endpoint);
/// The bytes of unfinished operations, plus a fixed cost for each. Only a part of them counts against the limit.
UVRDMA_API size_t uvrdma_queued_bytes(const uvrdma_endpoint_t* endpoint);
/// The limit on the memory that the library holds for the queue, from this side's options.
UVRDMA_API size_t uvrdma_max_queued_bytes(const uvrdma_endpoint_t* endpoint);
/// The size of the largest message that can be sent.
UVRDMA_API uint64_t uvrdma_max_message_size(const uvrdma_endpoint_t* endpoint);
/// Fills `counters`.
UVRDMA_API int uvrdma_counters(const uvrdma_endpoint_t* endpoint, uvrdma_counters_t* counters);
/// Whether the connection speaks the plain protocol.
UVRDMA_API int uvrdma_is_plain(const uvrdma_endpoint_t* endpoint);
/// What carries the connection, which is verbs or software.
UVRDMA_API uvrdma_transport_t uvrdma_transport(const uvrdma_endpoint_t* endpoint);
/// Whether the software transport reaches the peer through shared memory in place of TCP.
UVRDMA_API int uvrdma_shares_memory(const uvrdma_endpoint_t* endpoint);
/// Whether TLS encrypts the connection, as it does on TCP with a secret. It never does in shared memory, or where
/// either side is on an RDMA device.
UVRDMA_API int uvrdma_is_encrypted(const uvrdma_endpoint_t* endpoint);
/// The name of the RDMA device. It is empty on the software transport.
UVRDMA_API const char* uvrdma_device(const uvrdma_endpoint_t* endpoint);
/// Why the connection did not use verbs or shared memory. It is empty if it did, or was not free to choose.
UVRDMA_API const char* uvrdma_fallback_reason(const uvrdma_endpoint_t* endpoint);
/// This side's address, as `host:port`.
UVRDMA_API const char* uvrdma_local_address(const uvrdma_endpoint_t* endpoint);
/// The peer's address, as `host:port`.
UVRDMA_API const char* uvrdma_peer_address(const uvrdma_endpoint_t* endpoint);
/// The private data that the peer sent when it connected or accepted.
UVRDMA_API const void* uvrdma_private_data(const uvrdma_endpoint_t* endpoint, size_t* size);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
