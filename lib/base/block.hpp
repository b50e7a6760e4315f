#pragma once

#include "base/bytes.hpp"
#include "base/pool.hpp"

#include <limits>
#include <memory>

namespace uvrdma::detail {

/// The memory behind a Buffer. Its bytes follow this header.
struct alignas(16) Block {
    Block* next = nullptr;
    std::size_t size = 0;
    /// Frees a block that did not come from `make_block`. It is null in the others.
    void (*release)(Block*) noexcept = nullptr;
    /// Whoever holds the block may use this for anything.
    std::uint8_t tag = 0;

    std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
    MutableBytes bytes() { return {data(), size}; }
};

struct BlockDeleter {
    void operator()(Block* block) const noexcept {
        if (block->release) {
            block->release(block);
        } else {
            pool_free(block, sizeof(Block) + block->size);
        }
    }
};

using BlockPtr = std::unique_ptr<Block, BlockDeleter>;

/// Returns uninitialized bytes, or null if there is no memory. Peers choose sizes, so failure is an ordinary result.
inline BlockPtr make_block(std::uint64_t size, ThreadCache& own = own_cache()) noexcept {
    constexpr std::size_t max_size = std::numeric_limits<std::size_t>::max() / 4;
    if (size > max_size) return nullptr;
    void* memory = pool_allocate(sizeof(Block) + size, own);
    if (!memory) return nullptr;
    return BlockPtr(new (memory) Block{.size = size});
}

inline BlockPtr copy_to_block(Bytes bytes, ThreadCache& own = own_cache()) noexcept {
    BlockPtr block = make_block(bytes.size(), own);
    if (block) copy_bytes(block->data(), bytes);
    return block;
}

} // namespace uvrdma::detail
