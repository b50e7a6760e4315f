#include "base/uncached_copy.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace uvrdma::detail {

#ifdef __SSE2__

void copy_past_caches(std::byte* target, Bytes source) {
    constexpr std::size_t line = 64;
    const std::size_t to_next_line = (line - reinterpret_cast<std::uintptr_t>(target) % line) % line;
    std::size_t done = std::min(to_next_line, source.size());
    copy_bytes(target, source.first(done));
    for (; done + line <= source.size(); done += line) {
        const auto* const from = reinterpret_cast<const __m128i*>(source.data() + done);
        auto* const to = reinterpret_cast<__m128i*>(target + done);
        for (std::size_t part = 0; part < line / sizeof(__m128i); ++part) {
            _mm_stream_si128(to + part, _mm_loadu_si128(from + part));
        }
    }
    copy_bytes(target + done, source.subspan(done));
    _mm_sfence();
}

#else

void copy_past_caches(std::byte* target, Bytes source) {
    copy_bytes(target, source);
}

#endif

} // namespace uvrdma::detail
