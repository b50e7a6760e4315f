#pragma once

// Memory from a bounded cache that each thread has for itself: steady traffic needs neither malloc nor a lock,
// and any thread may free what another took.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdlib>
#include <new>

#if defined(__SANITIZE_ADDRESS__)
#define UVRDMA_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define UVRDMA_ADDRESS_SANITIZER
#endif
#endif

namespace uvrdma::detail {

/// Sizes are rounded up to a power of two. It is trivial, so that it stays usable while the thread's other
/// objects are destroyed.
struct ThreadCache {
#ifdef UVRDMA_ADDRESS_SANITIZER
    static constexpr std::size_t largest = 0; // reuse would hide a use after free
#elif defined(_WIN32)
    static constexpr std::size_t largest = 0; // MinGW may free a thread's variables before it runs their destructors
#else
    static constexpr std::size_t largest = 8 << 20;
#endif

    struct Spare {
        Spare* next;
    };

    static std::size_t class_of(std::size_t size) {
        return static_cast<std::size_t>(std::bit_width((size - 1) | 63)) - 1;
    }
    static std::ptrdiff_t size_of(std::size_t size_class) {
        return std::ptrdiff_t{2} << size_class;
    }
    /// Small and large sizes have separate limits, so that a few large messages cannot push the small objects out.
    std::ptrdiff_t& room_for(std::size_t size_class) {
        return rooms[size_class < 17 ? 0 : 1];
    }

    std::array<Spare*, 23> spares;
    std::array<std::ptrdiff_t, 2> rooms;
    bool started;
};

inline constinit thread_local ThreadCache thread_cache{};

inline ThreadCache& own_cache() {
    ThreadCache* own = &thread_cache;
    asm("" : "+r"(own)); // or GCC calls __tls_get_addr again for each use
    return *own;
}

/// Allocates, and empties this thread's cache if it takes that. Null if there is still no memory.
void* allocate_uncached(std::size_t size) noexcept;
/// Frees, and starts this thread's cache if it has not been.
void free_uncached(void* memory) noexcept;

/// Null if there is no memory.
inline void* pool_allocate(std::size_t size) noexcept {
    if (size > ThreadCache::largest) return allocate_uncached(size);
    ThreadCache& own = own_cache();
    const std::size_t size_class = ThreadCache::class_of(size);
    ThreadCache::Spare* spare = own.spares[size_class];
    if (!spare) return allocate_uncached(static_cast<std::size_t>(ThreadCache::size_of(size_class)));
    own.spares[size_class] = spare->next;
    own.room_for(size_class) += ThreadCache::size_of(size_class);
    return spare;
}

inline void pool_free(void* memory, std::size_t size) noexcept {
    if (size > ThreadCache::largest) return std::free(memory);
    ThreadCache& own = own_cache();
    const std::size_t size_class = ThreadCache::class_of(size);
    const std::ptrdiff_t room_left = own.room_for(size_class) - ThreadCache::size_of(size_class);
    if (room_left < 0) return free_uncached(memory);
    own.room_for(size_class) = room_left;
    own.spares[size_class] = new (memory) ThreadCache::Spare{own.spares[size_class]};
}

/// Base for small objects that come and go with each operation.
struct Pooled {
    // NOLINTNEXTLINE(misc-new-delete-overloads,cert-dcl54-cpp): the sized delete is its pair
    static void* operator new(std::size_t size) {
        void* memory = pool_allocate(size);
        if (!memory) throw std::bad_alloc();
        return memory;
    }
    static void operator delete(void* memory, std::size_t size) noexcept { pool_free(memory, size); }
};

} // namespace uvrdma::detail
