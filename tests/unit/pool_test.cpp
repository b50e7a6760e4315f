#include "base/block.hpp"
#include "support/rig.hpp"

#include <malloc.h>

using namespace test;
using namespace uvrdma::detail;

TEST_CASE("a large message whose size is a power of two takes little more than that, also with a header") {
    for (std::size_t size = 32 * KiB; size <= 16 * MiB; size *= 2) {
        for (const std::size_t header : {0U, 128U}) {
            const BlockPtr block = make_block(size + header);
            CHECK(malloc_usable_size(block.get()) <= size + 8 * KiB);
        }
    }
}

TEST_CASE("a piece that the pool gives again is long enough, on both sides of each class's limit") {
    for (std::size_t limit = 64; limit <= 8 * MiB; limit *= 2) {
        for (std::size_t size = limit - 8; size <= limit + 320; size += 4) {
            void* const piece = pool_allocate(size);
            REQUIRE(malloc_usable_size(piece) >= size);
            pool_free(piece, size);
        }
    }
}
