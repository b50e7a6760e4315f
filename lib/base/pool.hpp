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

/// Keeps a list of spare pieces for each size class, to which sizes are rounded up.
/// The type is trivial, so that it stays usable while the thread's other objects are destroyed.
struct ThreadCache {
#ifdef UVRDMA_ADDRESS_SANITIZER
    static constexpr bool is_used = false; // reuse would hide a use after free
#elif defined(_WIN32)
    static constexpr bool is_used = false; // MinGW may free a thread's variables before it runs their destructors
#else
    static constexpr bool is_used = true;
#endif

    static constexpr std::size_t smallest = 64;
    static constexpr std::size_t largest_small = is_used ? 16 << 10 : 0;

    struct Spare {
        Spare* next;
    };

    /// Class n stands for 2^(n + 1) bytes, so the last class is that of 8 MiB.
    static constexpr std::size_t class_count = 23;
    static std::size_t size_class_for(std::size_t size) {
        return static_cast<unsigned>(std::bit_width((size - 1) | (smallest - 1))) - 1U;
    }
    static constexpr std::size_t size_of_class(std::size_t size_class) {
        return std::size_t{2} << size_class;
    }

    /// The pieces of some classes, within one limit.
    struct Shelf {
        std::array<Spare*, class_count> spares;
        std::size_t room; ///< How many more bytes it may keep. It is 0 until the cache has started.

        void* take(std::size_t size_class) {
            Spare* spare = spares[size_class];
            if (!spare) return nullptr;
            spares[size_class] = spare->next;
            room += size_of_class(size_class);
            return spare;
        }

        bool try_put(void* memory, std::size_t size_class) {
            if (room < size_of_class(size_class)) return false;
            room -= size_of_class(size_class);
            spares[size_class] = new (memory) Spare{spares[size_class]};
            return true;
        }
    };

    // They have separate limits, so that a few large messages cannot push the small objects out.
    Shelf small;
    Shelf large;
    bool started;
};

inline constinit thread_local ThreadCache thread_cache{};

inline ThreadCache& own_cache() {
    ThreadCache* own = &thread_cache;
    asm("" : "+r"(own)); // without this, GCC calls __tls_get_addr again for each use
    return *own;
}

// These two take all that is not done with the shelf of small pieces.
void* allocate_slowly(std::size_t size) noexcept;
void free_slowly(void* memory, std::size_t size) noexcept;

/// Returns null if there is no memory. Finding the cache takes a call, so a loop may pass it in.
inline void* pool_allocate(std::size_t size, ThreadCache& own = own_cache()) noexcept {
    void* spare = size <= ThreadCache::largest_small ? own.small.take(ThreadCache::size_class_for(size)) : nullptr;
    return spare ? spare : allocate_slowly(size);
}

inline void pool_free(void* memory, std::size_t size) noexcept {
    const bool is_small = size <= ThreadCache::largest_small;
    if (!is_small || !own_cache().small.try_put(memory, ThreadCache::size_class_for(size))) free_slowly(memory, size);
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
