#pragma once

#include <cstddef>
#include <new>

namespace uvrdma::detail {

/// Memory from a bounded cache that each thread has for itself: steady traffic needs neither malloc nor a lock,
/// and any thread may free what another took. Null if there is no memory.
void* pool_allocate(std::size_t size) noexcept;
void pool_free(void* memory, std::size_t size) noexcept;

/// Base for small objects that come and go with each operation.
struct Pooled {
    static void* operator new(std::size_t size) { // NOLINT(misc-new-delete-overloads): the sized delete is its pair
        void* memory = pool_allocate(size);
        if (!memory) throw std::bad_alloc();
        return memory;
    }
    static void operator delete(void* memory, std::size_t size) noexcept { pool_free(memory, size); }
};

} // namespace uvrdma::detail
