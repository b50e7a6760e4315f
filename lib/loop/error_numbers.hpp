#pragma once

// Converts between errno values and libuv's statuses, which are their negatives everywhere but on Windows.

#include <uv.h>

#include <array>
#include <cerrno>
#include <utility>

namespace uvrdma::detail {

#ifdef _WIN32

constexpr auto error_numbers = std::to_array<std::pair<int, int>>({{EACCES, UV_EACCES},
                                                                   {EADDRINUSE, UV_EADDRINUSE},
                                                                   {EADDRNOTAVAIL, UV_EADDRNOTAVAIL},
                                                                   {EAFNOSUPPORT, UV_EAFNOSUPPORT},
                                                                   {EAGAIN, UV_EAGAIN},
                                                                   {ECANCELED, UV_ECANCELED},
                                                                   {ECONNABORTED, UV_ECONNABORTED},
                                                                   {ECONNREFUSED, UV_ECONNREFUSED},
                                                                   {ECONNRESET, UV_ECONNRESET},
                                                                   {EEXIST, UV_EEXIST},
                                                                   {EFAULT, UV_EFAULT},
                                                                   {EHOSTUNREACH, UV_EHOSTUNREACH},
                                                                   {EINVAL, UV_EINVAL},
                                                                   {EMFILE, UV_EMFILE},
                                                                   {EMSGSIZE, UV_EMSGSIZE},
                                                                   {ENETDOWN, UV_ENETDOWN},
                                                                   {ENETUNREACH, UV_ENETUNREACH},
                                                                   {ENOBUFS, UV_ENOBUFS},
                                                                   {ENODEV, UV_ENODEV},
                                                                   {ENOENT, UV_ENOENT},
                                                                   {ENOMEM, UV_ENOMEM},
                                                                   {ENOSPC, UV_ENOSPC},
                                                                   {ENOTCONN, UV_ENOTCONN},
                                                                   {ENOTSUP, UV_ENOTSUP},
                                                                   {EPERM, UV_EPERM},
                                                                   {EPIPE, UV_EPIPE},
                                                                   {EPROTO, UV_EPROTO},
                                                                   {EPROTONOSUPPORT, UV_EPROTONOSUPPORT},
                                                                   {ERANGE, UV_ERANGE},
                                                                   {ETIMEDOUT, UV_ETIMEDOUT}});

inline int errno_of(int status) {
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
