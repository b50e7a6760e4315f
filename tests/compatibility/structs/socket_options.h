// Some settings show only on the library's sockets.

#pragma once

// NOLINTBEGIN(modernize-*): this is C
#include <netinet/in.h>
#include <sys/socket.h>

/// How many of this process's sockets have the IPv4 option `name` set to `value`.
static inline int count_sockets_with(int name, int value) {
    const int descriptor_limit = 256;
    int count = 0;
    for (int descriptor = 0; descriptor < descriptor_limit; ++descriptor) {
        int found = 0;
        socklen_t size = sizeof found;
        if (getsockopt(descriptor, IPPROTO_IP, name, &found, &size) == 0 && found == value) ++count;
    }
    return count;
}
// NOLINTEND(modernize-*)
