#pragma once

#include "transport/memory.hpp"

#include <uvrdma/error.hpp>

namespace uvrdma::detail::verbs {

/// A share of the process's locked memory, counted as Linux does: whole pages, for each registration anew.
class LockedShare {
public:
    LockedShare(Bytes memory, Need need);
    LockedShare(const LockedShare&) = delete;
    LockedShare& operator=(const LockedShare&) = delete;
    ~LockedShare();

    std::size_t size() const { return size_; }

    /// Optional shares get half of what the essential ones leave, so that new connections still fit.
    static bool allows_optional(std::size_t size);

private:
    std::size_t size_;
    Need need_;
};

/// Asks Linux again for the limit, and for what is locked besides the shares, such as an adapter's rings.
void recount_locked_memory();

/// Explains why registering `memory` failed with the errno value `number`.
Error registration_error(int number, Bytes memory);
/// Does the same for `call`, which makes queues whose rings may lock up to `ring_size` bytes.
Error queue_error(int number, const char* call, std::size_t ring_size);

} // namespace uvrdma::detail::verbs
