// What only Windows has.

#include "../../lib/loop/error_numbers.hpp"

#include <doctest/doctest.h>

// Wine never gives this code, so its translation is all that can be tested.
TEST_CASE("a failed keep-alive is a timeout") {
    CHECK(uvrdma::detail::errno_of_winsock(WSAENETRESET) == ETIMEDOUT);
    CHECK(uvrdma::detail::errno_of_winsock(WSAECONNRESET) == ECONNRESET);
}
