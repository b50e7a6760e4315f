/// @file
/// Handles and errors. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/export.h>

// <uv.h> needs the types of POSIX, which -std=c11 hides.
#if defined(__STRICT_ANSI__) && defined(__linux__) && !defined(_GNU_SOURCE) && !defined(_XOPEN_SOURCE) &&              \
    _POSIX_C_SOURCE < 200112L
#if defined(_BITS_PTHREADTYPES_COMMON_H) && !defined(__USE_XOPEN2K)
// The types of threads have been declared without those that libuv needs. Only a missing file stops the compiler.
#error "libuv needs POSIX: include <uvrdma/uvrdma.h> first, or compile with -D_POSIX_C_SOURCE=200809L or -std=gnu11"
#include <stopping here, for want of POSIX>
#endif
#undef _POSIX_C_SOURCE
/// @cond
#define _POSIX_C_SOURCE 200809L
/// @endcond
// glibc reads that macro in <features.h>, which a header such as <stdio.h> may have included already. Each reading
// starts afresh, and this one only adds declarations to the headers that are still to come.
#undef _FEATURES_H
#include <features.h>
#endif

#include <uv.h>

// NOLINTBEGIN(modernize-*): this is C
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct uvrdma_session_s uvrdma_session_t;       ///< The library's state on one loop.
typedef struct uvrdma_listener_s uvrdma_listener_t;     ///< A listening port.
typedef struct uvrdma_request_s uvrdma_request_t;       ///< A client that waits for an answer.
typedef struct uvrdma_attempt_s uvrdma_attempt_t;       ///< A connect in progress.
typedef struct uvrdma_key_source_s uvrdma_key_source_t; ///< A connection that is about to be asked for.
typedef struct uvrdma_endpoint_s uvrdma_endpoint_t;     ///< One connection.
typedef struct uvrdma_region_s uvrdma_region_t;         ///< Exposed memory.
typedef struct uvrdma_buffer_s uvrdma_buffer_t;         ///< Memory from `uvrdma_allocate`.
typedef struct uvrdma_timer_s uvrdma_timer_t;           ///< A timer that a session owns.
typedef struct uvrdma_group_s uvrdma_group_t;           ///< The membership of a multicast group.
typedef struct uvrdma_call_s uvrdma_call_t;             ///< A call that the peer has made.
typedef struct uvrdma_ticket_s uvrdma_ticket_t;         ///< A call that this side has made.

/// The causes that libuv has no exact code for.
typedef enum {
    UVRDMA_ERRC_NONE = 0,          ///< The status says it all.
    UVRDMA_ERRC_CLOSED = 1,        ///< The endpoint or session is closed. The status is `UV_ENOTCONN`.
    UVRDMA_ERRC_REJECTED = 2,      ///< A listener answered, and said no. The status is `UV_ECONNREFUSED`.
    UVRDMA_ERRC_UNKNOWN_HOST = 3,  ///< The name has no address. The status is `UV_EAI_NONAME`.
    UVRDMA_ERRC_LOCKED_MEMORY = 4, ///< The locked-memory limit is too low. The status is `UV_ENOMEM`.
    UVRDMA_ERRC_END_OF_STREAM = 5  ///< The peer of a stream will write no more. The status is `UV_EOF`.
} uvrdma_errc_t;

/// Is told how something ended.
typedef void (*uvrdma_done_cb)(int status, void* user);
/// Gets a new endpoint, which you must close in the end. After an error, `endpoint` is NULL.
typedef void (*uvrdma_endpoint_cb)(uvrdma_endpoint_t* endpoint, int status, void* user);

/// The message of the error that this thread was last given. It is valid until the next error.
UVRDMA_API const char* uvrdma_error_message(void);
/// The exact cause of that error.
UVRDMA_API uvrdma_errc_t uvrdma_error_errc(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
