#pragma once

// Each thread has a bounded cache of freed memory, so that steady traffic needs neither malloc nor a lock.
// Any thread may free what another has allocated.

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

/// Keeps a list of spare pieces for each size class. The classes are the powers of two, and sizes are rounded up.
/// The type is trivial, so that it stays usable while the thread's other objects are destroyed.
struct ThreadCache {
#ifdef UVRDMA_ADDRESS_SANITIZER
    static constexpr std::size_t largest = 0; // reuse would hide a use after free
#elif defined(_WIN32)
    static constexpr std::size_t largest = 0; // MinGW may free a thread's variables before it runs their destructors
#else
    static constexpr std::size_t largest = 8 << 20;
#endif

    static constexpr std::size_t smallest = 64;
    /// Class n holds pieces of 2^(n + 1) bytes, so the last class is that of 8 MiB.
    static constexpr std::size_t class_count = 23;
    /// Pieces of 256 KiB and more count as large.
    static constexpr std::size_t first_large_class = 17;

    struct Spare {
        Spare* next;
    };

    static std::size_t size_class_for(std::size_t size) {
        return static_cast<unsigned>(std::bit_width((size - 1) | (smallest - 1))) - 1U;
    }
    static std::ptrdiff_t size_of_class(std::size_t size_class) {
        return std::ptrdiff_t{2} << size_class;
    }
    /// Small and large sizes have separate limits, so that a few large messages cannot push the small objects out.
    std::ptrdiff_t& room_for(std::size_t size_class) {
        return rooms[size_class < first_large_class ? 0 : 1];
    }

    std::array<Spare*, class_count> spares;
    /// How many more bytes the cache may keep in small pieces, and in large ones. Both are 0 until it has started.
    std::array<std::ptrdiff_t, 2> rooms;
    bool started;
};

inline constinit thread_local ThreadCache thread_cache{};

inline ThreadCache& own_cache() {
    ThreadCache* own = &thread_cache;
    asm("" : "+r"(own)); // without this, GCC calls __tls_get_addr again for each use
    return *own;
}

/// Calls malloc. If that fails, it empties this thread's cache and tries again. Returns null if that fails too.
void* allocate_uncached(std::size_t size) noexcept;
/// Calls free. A thread's first call also starts its cache.
void free_uncached(void* memory) noexcept;

/// Returns null if there is no memory. Finding the cache takes a call, so a loop may pass it in.
inline void* pool_allocate(std::size_t size, ThreadCache& own = own_cache()) noexcept {
    if (size > ThreadCache::largest) return allocate_uncached(size);
    const std::size_t size_class = ThreadCache::size_class_for(size);
    ThreadCache::Spare* spare = own.spares[size_class];
    if (!spare) return allocate_uncached(static_cast<std::size_t>(ThreadCache::size_of_class(size_class)));
    own.spares[size_class] = spare->next;
    own.room_for(size_class) += ThreadCache::size_of_class(size_class);
    return spare;
}

inline void pool_free(void* memory, std::size_t size) noexcept {
    if (size > ThreadCache::largest) {
        std::free(memory);
        return;
    }
    ThreadCache& own = own_cache();
    const std::size_t size_class = ThreadCache::size_class_for(size);
    const std::ptrdiff_t room_left = own.room_for(size_class) - ThreadCache::size_of_class(size_class);
    if (room_left < 0) {
        free_uncached(memory);
        return;
    }
    own.room_for(size_class) = room_left;
    own.spares[size_class] = new (memory) ThreadCache::Spare{own.spares[size_class]};
}

/// A base class for the small objects that are made and freed with each operation.
struct Pooled {
    // NOLINTNEXTLINE(misc-new-delete-overloads,cert-dcl54-cpp): the sized delete is its pair
    static void* operator new(std::size_t size) {
        void* memory = pool_allocate(size);
        if (!memory) throw std::bad_alloc();
        return memory;
    }
    static void operator delete(void* memory, std::size_t size) noexcept { pool_free(memory, size); }
};

/// The same for such an object that is made by `std::allocate_shared`.
template <class T> struct PoolAllocator {
    using value_type = T;

    PoolAllocator() = default;
    template <class Other> explicit PoolAllocator(const PoolAllocator<Other>& /*other*/) noexcept {}

    T* allocate(std::size_t count) { return static_cast<T*>(Pooled::operator new(count * sizeof(T))); }
    void deallocate(T* memory, std::size_t count) noexcept { pool_free(memory, count * sizeof(T)); }
    bool operator==(const PoolAllocator&) const = default;
};

} // namespace uvrdma::detail
