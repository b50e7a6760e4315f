#pragma once

#include "transport/verbs/chunk_pool.hpp"

namespace uvrdma::detail::verbs {

/// Chunks for copying through, as far as there is locked memory to spare.
struct Staging {
    explicit Staging(const ChunkPool::Origin& origin)
        : small(origin, small_chunk_size, Need::optional), large(origin, large_chunk_size, Need::optional) {}

    ChunkPool small;
    ChunkPool large;
};

/// One link's access to chunks, for one direction. One chunk is the link's own, so it never waits for one that only
/// another peer's progress can free.
class Stager {
public:
    /// Without `staging`, it has only that chunk. Throws an Error if there is no memory for it.
    Stager(ChunkPool& own, Staging* staging) : own_(own), staging_(staging) { own.reserve(1); }

    /// Up to so many bytes never have to be split, because they fit the link's own chunk.
    std::size_t own_chunk_size() const { return own_.chunk_size(); }

    /// Returns a chunk for `size` bytes, or for the first of them. It can be empty only while this link uses others.
    Chunk take(std::size_t size) {
        Chunk chunk = size <= own_chunk_size() ? own_.take() : Chunk();
        if (!chunk && staging_) chunk = take_staging(size);
        // Large data goes through small chunks only while the link holds less than one large chunk's worth.
        if (!chunk && staged_bytes_ < large_chunk_size) chunk = own_.take();
        return chunk;
    }

    void give_back(Chunk& chunk) {
        if (!chunk.is_from(own_)) staged_bytes_ -= chunk.size();
        chunk.reset();
    }

    /// What it has of the staging now.
    std::size_t staged_bytes() const { return staged_bytes_; }

private:
    static constexpr std::size_t max_staged_bytes = large_chunks_per_link * large_chunk_size;

    Chunk take_staging(std::size_t size) {
        if (staged_bytes_ >= max_staged_bytes) return {};
        const bool is_small = size <= small_chunk_size;
        Chunk chunk = is_small ? Chunk() : staging_->large.take();
        if (!chunk && (is_small || staged_bytes_ < large_chunk_size)) chunk = staging_->small.take();
        if (chunk) staged_bytes_ += chunk.size();
        return chunk;
    }

    ChunkPool& own_;
    Staging* staging_;
    std::size_t staged_bytes_ = 0;
};

} // namespace uvrdma::detail::verbs
