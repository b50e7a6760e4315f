#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

namespace test {

/// All choices of one run.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(static_cast<std::uint32_t>(seed * 0x9e3779b97f4a7c15 >> 32)) {}

    std::size_t below(std::size_t limit) { return (engine_() >> 4) % limit; }
    bool one_in(std::size_t times) { return below(times) == 0; }
    /// Every order of magnitude up to 2^bits is as likely as any other.
    std::size_t size(unsigned bits) { return below((std::size_t{1} << below(bits + 1)) + 1); }

private:
    std::minstd_rand engine_;
};

/// The seed that is running, for `require` and a crash to print.
inline std::uint64_t current_seed = 0;

[[noreturn]] void fail(const char* broken_rule);

inline void require(bool holds, const char* rule) {
    if (!holds) fail(rule);
}

} // namespace test
