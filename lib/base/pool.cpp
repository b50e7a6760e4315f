#include "base/pool.hpp"

#include "base/bytes.hpp"

#include <utility>

namespace uvrdma::detail {
namespace {

void empty_cache() {
    for (std::size_t size_class = 0; size_class < thread_cache.spares.size(); ++size_class) {
        ThreadCache::Spare*& list = thread_cache.spares[size_class];
        while (list) {
            std::free(std::exchange(list, list->next));
            thread_cache.room_for(size_class) += ThreadCache::size_of(size_class);
        }
    }
}

struct CacheKeeper {
    CacheKeeper() { thread_cache.rooms = {4 * mebibyte, 16 * mebibyte}; }

    ~CacheKeeper() {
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
    if (!std::exchange(thread_cache.started, true)) {
        thread_local const CacheKeeper keeper;
    }
    std::free(memory);
}

} // namespace uvrdma::detail
