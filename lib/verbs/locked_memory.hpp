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

    /// Optional shares get half of what the essential ones leave, so that new connections still fit.
    static bool allows_optional(std::size_t size);

private:
    std::size_t size_;
    Need need_;
};

/// Explains why `call` failed with the errno value `number` while it locked `size` bytes.
Error locking_error(int number, std::size_t size, const char* call);

} // namespace uvrdma::detail::verbs
