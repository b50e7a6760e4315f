#pragma once

#include "base/bytes.hpp"
#include "base/pool.hpp"

#include <limits>
#include <memory>

namespace uvrdma::detail {

/// The memory behind a Buffer: this header, then the bytes.
struct alignas(16) Block {
    Block* next = nullptr;
    std::size_t size = 0;
    /// Set where the block did not come from `make_block`.
    void (*release)(Block*) noexcept = nullptr;
    /// For the holder's own use.
    std::uint8_t tag = 0;

    std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
    MutableBytes bytes() { return {data(), size}; }
};

struct BlockDeleter {
    void operator()(Block* block) const noexcept {
        if (block->release) return block->release(block);
        pool_free(block, sizeof(Block) + block->size);
    }
};

using BlockPtr = std::unique_ptr<Block, BlockDeleter>;

/// Uninitialized bytes, or null if there is no memory: peers choose sizes, so failure is an ordinary result.
inline BlockPtr make_block(std::uint64_t size) noexcept {
    if (size > std::numeric_limits<std::size_t>::max() / 4) return nullptr;
    void* memory = pool_allocate(sizeof(Block) + size);
    return BlockPtr(memory ? new (memory) Block{.size = size} : nullptr);
}

inline BlockPtr copy_to_block(Bytes bytes) noexcept {
    BlockPtr block = make_block(bytes.size());
    if (block) copy_bytes(block->data(), bytes);
    return block;
}

} // namespace uvrdma::detail
