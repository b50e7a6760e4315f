#include "base/pool.hpp"

#include "base/bytes.hpp"

namespace uvrdma::detail {
namespace {

void empty_cache() {
    for (std::size_t size_class = 0; size_class < thread_cache.spares.size(); ++size_class) {
        ThreadCache::Spare*& list = thread_cache.spares[size_class];
        while (list) {
            ThreadCache::Spare* spare = list;
            list = spare->next;
            std::free(spare);
            thread_cache.room_for(size_class) += ThreadCache::size_of_class(size_class);
        }
    }
}

constexpr std::ptrdiff_t room_for_small_pieces = 4 * mebibyte;
constexpr std::ptrdiff_t room_for_large_pieces = 16 * mebibyte;

/// Gives a thread's cache its room, and frees what it holds when the thread ends.
struct CacheLifetime {
    CacheLifetime() { thread_cache.rooms = {room_for_small_pieces, room_for_large_pieces}; }

    ~CacheLifetime() {
        empty_cache();
        thread_cache.rooms = {};
    }
};

} // namespace

void* allocate_uncached(std::size_t size) noexcept {
    if (void* memory = std::malloc(size)) return memory;
    empty_cache();
    return std::malloc(size);
}

void free_uncached(void* memory) noexcept {
    if (!thread_cache.started) {
        thread_cache.started = true;
        thread_local const CacheLifetime lifetime;
    }
    std::free(memory);
}

} // namespace uvrdma::detail
