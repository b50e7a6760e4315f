#pragma once

// Converts between errno values and libuv's statuses, which are their negatives everywhere but on Windows.

#include <uv.h>

#include <array>
#include <cerrno>
#include <utility>

namespace uvrdma::detail {

/// The codes that libuv numbers by itself begin with `UV_EAI_ADDRFAMILY`.
constexpr bool is_negative_errno(int status) {
    return status < 0 && status > UV_EAI_ADDRFAMILY;
}

#ifdef _WIN32

// The names that both have. UV_ERRNO_MAP is of no use, because it also has those that <errno.h> lacks.
#define UVRDMA_BOTH(name) std::pair<int, int>(name, UV_##name)
constexpr std::array error_numbers{UVRDMA_BOTH(E2BIG),         UVRDMA_BOTH(EACCES),       UVRDMA_BOTH(EADDRINUSE),
                                   UVRDMA_BOTH(EADDRNOTAVAIL), UVRDMA_BOTH(EAFNOSUPPORT), UVRDMA_BOTH(EAGAIN),
                                   UVRDMA_BOTH(EALREADY),      UVRDMA_BOTH(EBADF),        UVRDMA_BOTH(EBUSY),
                                   UVRDMA_BOTH(ECANCELED),     UVRDMA_BOTH(ECONNABORTED), UVRDMA_BOTH(ECONNREFUSED),
                                   UVRDMA_BOTH(ECONNRESET),    UVRDMA_BOTH(EDESTADDRREQ), UVRDMA_BOTH(EEXIST),
                                   UVRDMA_BOTH(EFAULT),        UVRDMA_BOTH(EFBIG),        UVRDMA_BOTH(EHOSTUNREACH),
                                   UVRDMA_BOTH(EILSEQ),        UVRDMA_BOTH(EINTR),        UVRDMA_BOTH(EINVAL),
                                   UVRDMA_BOTH(EIO),           UVRDMA_BOTH(EISCONN),      UVRDMA_BOTH(EISDIR),
                                   UVRDMA_BOTH(ELOOP),         UVRDMA_BOTH(EMFILE),       UVRDMA_BOTH(EMLINK),
                                   UVRDMA_BOTH(EMSGSIZE),      UVRDMA_BOTH(ENAMETOOLONG), UVRDMA_BOTH(ENETDOWN),
                                   UVRDMA_BOTH(ENETUNREACH),   UVRDMA_BOTH(ENFILE),       UVRDMA_BOTH(ENOBUFS),
                                   UVRDMA_BOTH(ENODEV),        UVRDMA_BOTH(ENOENT),       UVRDMA_BOTH(ENOMEM),
                                   UVRDMA_BOTH(ENOPROTOOPT),   UVRDMA_BOTH(ENOSPC),       UVRDMA_BOTH(ENOSYS),
                                   UVRDMA_BOTH(ENOTCONN),      UVRDMA_BOTH(ENOTDIR),      UVRDMA_BOTH(ENOTEMPTY),
                                   UVRDMA_BOTH(ENOTSOCK),      UVRDMA_BOTH(ENOTSUP),      UVRDMA_BOTH(ENOTTY),
                                   UVRDMA_BOTH(ENXIO),         UVRDMA_BOTH(EOVERFLOW),    UVRDMA_BOTH(EPERM),
                                   UVRDMA_BOTH(EPIPE),         UVRDMA_BOTH(EPROTO),       UVRDMA_BOTH(EPROTONOSUPPORT),
                                   UVRDMA_BOTH(EPROTOTYPE),    UVRDMA_BOTH(ERANGE),       UVRDMA_BOTH(EROFS),
                                   UVRDMA_BOTH(ESPIPE),        UVRDMA_BOTH(ESRCH),        UVRDMA_BOTH(ETIMEDOUT),
                                   UVRDMA_BOTH(ETXTBSY),       UVRDMA_BOTH(EXDEV)};
#undef UVRDMA_BOTH

inline int errno_of(int status) {
    if (is_negative_errno(status)) return -status;
    for (const auto& [number, its_status] : error_numbers) {
        if (its_status == status) return number;
    }
    return EIO;
}

inline int status_of(int number) {
    for (const auto& [its_number, status] : error_numbers) {
        if (its_number == number) return status;
    }
    return UV_EIO;
}

inline int errno_of_winsock(int code) {
    if (code == WSAECONNABORTED) return ECONNRESET; // our ECONNABORTED means that this side's user aborted
    if (code == WSAENETRESET) return ETIMEDOUT;     // libuv does not translate a failed keep-alive
    return code == 0 ? 0 : errno_of(uv_translate_sys_error(code));
}

#else

inline int errno_of(int status) {
    return -status;
}

inline int status_of(int number) {
    return -number;
}

#endif

} // namespace uvrdma::detail
