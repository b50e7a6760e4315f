#pragma once

#include "loop/descriptor.hpp"

#ifndef _WIN32
#include <fcntl.h>
#include <poll.h>
#endif

#include <array>

namespace uvrdma::detail {

/// While it lives, nothing that is opened gets the number of a closed standard descriptor. Otherwise a daemon's
/// stray output would go into one of our sockets, and its dup2 onto that number would close it.
class StandardDescriptorGuard {
public:
    StandardDescriptorGuard() {
#ifndef _WIN32
        std::array<pollfd, 3> standard{{{STDIN_FILENO, 0, 0}, {STDOUT_FILENO, 0, 0}, {STDERR_FILENO, 0, 0}}};
        poll(standard.data(), standard.size(), 0);
        for (std::size_t index = 0; index < standard.size(); ++index) {
            const bool is_closed = (standard[index].revents & POLLNVAL) != 0;
            if (is_closed) stand_ins_[index] = Descriptor(open("/", O_RDONLY | O_CLOEXEC));
        }
#endif
    }

private:
    std::array<Descriptor, 3> stand_ins_;
};

} // namespace uvrdma::detail
