#include "support/pool.hpp"

#include "support/bytes.hpp"

#include <utility>

namespace uvrdma::detail {
namespace {

struct CacheKeeper {
    CacheKeeper() { thread_cache.rooms = {4 * mebibyte, 16 * mebibyte}; }

    ~CacheKeeper() {
        thread_cache.rooms = {};
        for (ThreadCache::Spare*& list : thread_cache.spares) {
            while (list) std::free(std::exchange(list, list->next));
        }
    }
};

} // namespace

void free_uncached(void* memory) noexcept {
    if (!std::exchange(thread_cache.started, true)) {
        thread_local const CacheKeeper keeper;
    }
    std::free(memory);
}

} // namespace uvrdma::detail
