#pragma once

// Counts the program's allocations, and makes some of the library's fail. It needs the linker's --wrap for malloc
// and free.

#include <cstddef>
#include <cstdint>
#include <utility>

namespace test::heap {

/// From now on, a spell of failures begins at one in `rarity` of the allocations that may fail. 0 is never.
void plan_failures(std::uint64_t seed, std::size_t rarity);
/// Whether the next allocation that may fail does. It counts as one.
bool is_exhausted();
/// Since `plan_failures`.
std::size_t failures();
/// Allocations that have not been freed.
std::size_t in_use();

/// Says for its lifetime whose code runs. Inline, because a fuzz target uses the virtual loop without this heap.
class Scope {
public:
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { may_fail_ = outer_may_fail_; }

    static bool may_fail() { return may_fail_; }

protected:
    explicit Scope(bool may_fail) : outer_may_fail_(std::exchange(may_fail_, may_fail)) {}

private:
    static inline bool may_fail_ = false;
    bool outer_may_fail_;
};

/// The library's: allocations may fail.
struct Exposed : Scope {
    Exposed() : Scope(true) {}
};

/// The simulation's own: they do not.
struct Shielded : Scope {
    Shielded() : Scope(false) {}
};

} // namespace test::heap
