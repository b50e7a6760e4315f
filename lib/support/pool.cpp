#include "support/pool.hpp"

#include "support/bytes.hpp"

#include <array>
#include <bit>
#include <cstdlib>

#if defined(__SANITIZE_ADDRESS__)
#define UVRDMA_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define UVRDMA_ADDRESS_SANITIZER
#endif
#endif

namespace uvrdma::detail {
namespace {

#ifdef UVRDMA_ADDRESS_SANITIZER
constexpr std::size_t largest_cached = 0; // reuse would hide a use after free
#elif defined(_WIN32)
constexpr std::size_t largest_cached = 0; // MinGW may free a thread's variables before it runs their destructors
#else
constexpr std::size_t largest_cached = 8 * mebibyte;
#endif

// Sizes are rounded up to a power of two. Small and large ones have separate limits, so that a few large
// messages cannot push the small objects out.
constexpr unsigned first_large_class = 18;
constexpr std::array<std::size_t, 2> cache_limits{4 * mebibyte, 16 * mebibyte};

struct Spare {
    Spare* next;
};

// Trivial, so that it stays usable while the thread's other objects are destroyed.
struct Cache {
    std::array<Spare*, 24> spares;
    std::array<std::size_t, 2> room;
    bool started;
};

thread_local Cache cache;

struct CacheCleaner {
    CacheCleaner() { cache.room = cache_limits; }
    ~CacheCleaner() {
        cache.room = {};
        for (Spare*& list : cache.spares) {
            while (Spare* spare = list) {
                list = spare->next;
                std::free(spare);
            }
        }
    }
};

unsigned class_of(std::size_t size) {
    return static_cast<unsigned>(std::bit_width((size - 1) | 63));
}

std::size_t& room_for(Cache& own, unsigned size_class) {
    return own.room[size_class >= first_large_class ? 1 : 0];
}

[[gnu::noinline]] void free_uncached(void* memory) {
    if (!cache.started) {
        cache.started = true;
        thread_local const CacheCleaner cleaner;
    }
    std::free(memory);
}

} // namespace

void* pool_allocate(std::size_t size) noexcept {
    if (size > largest_cached) return std::malloc(size);
    Cache& own = cache;
    const unsigned size_class = class_of(size);
    Spare* spare = own.spares[size_class];
    if (!spare) return std::malloc(std::size_t{1} << size_class);
    own.spares[size_class] = spare->next;
    room_for(own, size_class) += std::size_t{1} << size_class;
    return spare;
}

void pool_free(void* memory, std::size_t size) noexcept {
    if (size > largest_cached) return std::free(memory);
    Cache& own = cache;
    const unsigned size_class = class_of(size);
    std::size_t& room = room_for(own, size_class);
    if (room < std::size_t{1} << size_class) return free_uncached(memory);
    room -= std::size_t{1} << size_class;
    own.spares[size_class] = new (memory) Spare{own.spares[size_class]};
}

} // namespace uvrdma::detail
