#pragma once

// Linux ties an RDMA descriptor to the credentials that opened it. After a fork, or a change of user, groups or
// capabilities, it refuses every command that is written to it.

#include <uvrdma/error.hpp>

#include <atomic>

namespace uvrdma::detail::verbs {

/// Whether the calling thread is locked out of `descriptor` in that way.
bool is_locked_out_of(int descriptor);

/// Tells whether this process is a fork of the one that made it. It is cheap enough to ask for each message.
class ForkDetector {
public:
    ForkDetector();
    bool has_forked() const { return forks_.load(std::memory_order_relaxed) != forks_at_creation_; }

private:
    static inline std::atomic<unsigned> forks_;
    unsigned forks_at_creation_ = forks_;
};

Error forked_error();
Error changed_credentials_error();

/// Has a forked child keep `size` bytes that were just registered at `memory`, where that is safe.
void keep_across_fork(const void* memory, std::size_t size);

} // namespace uvrdma::detail::verbs
