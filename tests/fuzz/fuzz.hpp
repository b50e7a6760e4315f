#pragma once

#include "base/bytes.hpp"

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace test {

using uvrdma::detail::Bytes;

/// Each fuzz target defines this.
void fuzz(Bytes input);

inline void expect(bool holds, const char* rule) {
    if (holds) return;
    std::fprintf(stderr, "broken: %s\n", rule);
    std::abort();
}

/// The next byte of `input`, or 0 at its end.
inline unsigned take_byte(Bytes& input) {
    if (input.empty()) return 0;
    return std::to_integer<unsigned>(std::exchange(input, input.subspan(1)).front());
}

/// As many bytes of `input` as its next byte says, or as are left.
inline Bytes take_bytes(Bytes& input) {
    const std::size_t wanted = take_byte(input);
    const Bytes taken = input.first(std::min(wanted, input.size()));
    input = input.subspan(taken.size());
    return taken;
}

} // namespace test
