#pragma once

// The two sides of `uvrdma cp`. doc/protocol.md has what they say to each other.

#include "file.hpp"

#include <uvrdma/coro.hpp>

namespace tool {

struct CopyTarget {
    std::string folder;
    bool may_replace = false;
};

coro::Task<> send_file(Session& session, coro::Endpoint receiver, const File& file, std::string name,
                       bool shows_progress);
/// Tells the sender, and stderr, of a failure.
coro::Task<> receive_file(coro::Endpoint sender, CopyTarget target);

} // namespace tool
