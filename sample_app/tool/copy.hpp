#pragma once

// The two sides of `uvrdma cp`. doc/protocol.md has what they say to each other.

#include "file.hpp"

#include <uvrdma/coro.hpp>

namespace tool {

struct CopyTarget {
    std::string folder;
    bool may_replace = false;
};

/// The private data that a sender connects with.
std::string senders_private_data(const SourceFile& file);
/// The private data that a receiver accepts with.
std::string receivers_private_data();

coro::Task<> send_file(Session& session, coro::Endpoint receiver, SourceFile& file, std::string name,
                       bool shows_progress);
/// Tells the sender, and stderr, of a failure.
coro::Task<> receive_file(coro::Endpoint sender, CopyTarget target);

} // namespace tool
