#include "protocol/credits.hpp"

#include <doctest/doctest.h>

using namespace uvrdma::detail::protocol;

TEST_CASE("while receives shrink, a peer that reads nothing gets no more reserved frames than it has room for") {
    constexpr std::size_t initial = 4;
    for (std::size_t grown = 2 * initial; grown <= 64; grown *= 2) {
        Grants receives(initial);
        receives.grow(grown - initial);
        receives.take();
        receives.set_shrinking(true);

        std::size_t frames = 0;
        std::size_t granted = 0;
        for (std::size_t used = 0; used < grown; ++used) {
            receives.pass_one();
            if (!receives.is_due()) continue;
            granted += receives.take();
            ++frames;
        }
        CHECK(frames <= reserved_receives);
        CHECK(granted == initial);
    }
}
