/// @file
/// Byte streams, in the shape of libuv's own. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/c/common.h>

// NOLINTBEGIN(modernize-*): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// Takes the place of a `uv_tcp_t`. You provide the memory, and keep it in place until the stream's close callback
/// or its session's. Neither this struct nor the next two ever grow.
typedef struct {
    void* data;                  ///< Yours. The library never touches it.
    uvrdma_endpoint_t* endpoint; ///< For its addresses, queued bytes, remote memory, `uvrdma_abort` and so on.
} uvrdma_stream_t;

/// Takes the place of a `uv_write_t`. Keep it in place until its callback.
typedef struct {
    void* data;              ///< Yours.
    uvrdma_stream_t* handle; ///< The stream, which `uvrdma_stream_write` fills in.
} uvrdma_stream_write_t;

/// Takes the place of a `uv_shutdown_t`. Keep it in place until its callback.
typedef struct {
    void* data;              ///< Yours.
    uvrdma_stream_t* handle; ///< The stream, which `uvrdma_stream_shutdown` fills in.
} uvrdma_stream_shutdown_t;

/// Lends memory of any size for the next read. If you lend none, reading stops, and the reader gets `UV_ENOBUFS`.
typedef void (*uvrdma_stream_alloc_cb)(uvrdma_stream_t* stream, size_t suggested_size, uv_buf_t* buf);
/// Gets `buf` back with `nread` bytes, which is never 0. The last call has `UV_EOF` or an error, and an empty `buf`.
typedef void (*uvrdma_stream_read_cb)(uvrdma_stream_t* stream, ssize_t nread, const uv_buf_t* buf);
/// Is told that the memory of a write is free.
typedef void (*uvrdma_stream_write_cb)(uvrdma_stream_write_t* req, int status);
/// Is told that a shutdown has been sent.
typedef void (*uvrdma_stream_shutdown_cb)(uvrdma_stream_shutdown_t* req, int status);
/// Is the stream's last callback, and may free it.
typedef void (*uvrdma_stream_close_cb)(uvrdma_stream_t* stream);

/// Makes a stream of `endpoint`, as the peer must too. It takes over the endpoint's messages, so the calls that send
/// and receive those fail from now on. It fails for the plain protocol.
UVRDMA_API int uvrdma_stream_init(uvrdma_stream_t* stream, uvrdma_endpoint_t* endpoint);
/// Works as `uv_read_start` does. It fails with `UV_ENOTCONN` once the reader has had its last call.
UVRDMA_API int uvrdma_stream_read_start(uvrdma_stream_t* stream, uvrdma_stream_alloc_cb alloc_cb,
                                        uvrdma_stream_read_cb read_cb);
/// Works as `uv_read_stop` does. Bytes wait, and the writer is held back.
UVRDMA_API int uvrdma_stream_read_stop(uvrdma_stream_t* stream);
/// Works as `uv_write` does. If `cb` is NULL, the bytes are copied, and `req` may be NULL too. Several buffers are
/// joined in a copy. While the queue holds `max_queued_bytes` of such copies and fixed costs, a write ends the stream.
UVRDMA_API int uvrdma_stream_write(uvrdma_stream_write_t* req, uvrdma_stream_t* stream, const uv_buf_t bufs[],
                                   unsigned int nbufs, uvrdma_stream_write_cb cb);
/// Works as `uv_shutdown` does. Later writes fail with `UV_EPIPE`. If `cb` is NULL, `req` may be NULL too.
UVRDMA_API int uvrdma_stream_shutdown(uvrdma_stream_shutdown_t* req, uvrdma_stream_t* stream,
                                      uvrdma_stream_shutdown_cb cb);
/// Takes the place of `uv_close`, and closes the endpoint as `uvrdma_close` does. So it still sends what is queued.
UVRDMA_API void uvrdma_stream_close(uvrdma_stream_t* stream, uvrdma_stream_close_cb close_cb);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
