#include "fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
    test::fuzz({data, size});
    return 0;
}
