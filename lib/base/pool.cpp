#include "base/pool.hpp"

#include "base/bytes.hpp"

namespace uvrdma::detail {
namespace {

constexpr std::size_t room_for_small_pieces = 4 * mebibyte;
constexpr std::size_t room_for_large_pieces = 16 * mebibyte;

// A large piece is so much longer than its class says. A power of two with headers before it then stays in its class.
constexpr std::size_t room_for_headers = 256;
constexpr std::size_t largest_piece = ThreadCache::size_of_class(ThreadCache::class_count - 1) + room_for_headers;

bool is_large(std::size_t size) {
    return ThreadCache::is_used && size > ThreadCache::largest_small && size <= largest_piece;
}

std::size_t large_class_for(std::size_t size) {
    return ThreadCache::size_class_for(size - room_for_headers);
}

void empty_cache() {
    for (ThreadCache::Shelf* shelf : {&thread_cache.small, &thread_cache.large}) {
        for (std::size_t size_class = 0; size_class < ThreadCache::class_count; ++size_class) {
            while (void* spare = shelf->take(size_class)) std::free(spare);
        }
    }
}

/// Gives a thread's cache its room, and frees what it holds when the thread ends.
struct CacheLifetime {
    CacheLifetime() {
        thread_cache.small.room = room_for_small_pieces;
        thread_cache.large.room = room_for_large_pieces;
    }

    ~CacheLifetime() {
        empty_cache();
        thread_cache.small.room = 0;
        thread_cache.large.room = 0;
    }
};

} // namespace

void* allocate_slowly(std::size_t size) noexcept {
    if (size <= ThreadCache::largest_small) {
        size = ThreadCache::size_of_class(ThreadCache::size_class_for(size));
    } else if (is_large(size)) {
        if (void* spare = thread_cache.large.take(large_class_for(size))) return spare;
        size = ThreadCache::size_of_class(large_class_for(size)) + room_for_headers;
    }
    if (void* memory = std::malloc(size)) return memory;
    empty_cache();
    return std::malloc(size);
}

void free_slowly(void* memory, std::size_t size) noexcept {
    if (ThreadCache::is_used && !thread_cache.started) {
        thread_cache.started = true;
        thread_local const CacheLifetime lifetime;
    }
    if (!is_large(size) || !thread_cache.large.try_put(memory, large_class_for(size))) std::free(memory);
}

} // namespace uvrdma::detail
