#include "base/uncached_copy.hpp"
#include "support/rig.hpp"

using namespace test;

TEST_CASE("a copy past the caches moves exactly its bytes, for any size and alignment") {
    const std::string source = pattern(400);
    for (std::size_t offset = 0; offset < 64; ++offset) {
        for (std::size_t size = 0; size < 300; ++size) {
            const auto part = std::string_view(source).substr(size % 17, size);
            std::string target(400, '.');
            std::string expected = target;
            expected.replace(offset, size, part);
            detail::copy_past_caches(reinterpret_cast<std::byte*>(target.data() + offset),
                                     std::as_bytes(std::span(part)));
            REQUIRE(target == expected);
        }
    }
}
