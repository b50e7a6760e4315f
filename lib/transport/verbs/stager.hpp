#pragma once

#include "transport/verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// One link's access to staging chunks, for one direction. It keeps a small one to itself, so the link never
/// waits for a chunk that only another peer's progress can free.
class Stager {
public:
    /// Throws an Error if there is no memory for the link's own chunk.
    explicit Stager(Device::Staging& staging) : staging_(staging), own_(staging.small.take(Need::essential)) {}

    /// Returns a chunk for `size` bytes, or for the first of them. It can be empty only while this link uses others.
    Chunk take(std::size_t size) {
        const bool is_small = size <= small_chunk_size;
        Chunk chunk;
        if (!is_small && bytes_in_use_ < max_bytes_in_use) chunk = staging_.large.take(Need::optional);
        // Large data goes through small chunks only while the link holds less than one large chunk's worth.
        if (!chunk && own_ && (is_small || bytes_in_use_ < large_chunk_size)) chunk = std::move(own_);
        const std::size_t limit_for_small_chunks = is_small ? max_bytes_in_use : large_chunk_size;
        if (!chunk && bytes_in_use_ < limit_for_small_chunks) chunk = staging_.small.take(Need::optional);
        if (chunk) bytes_in_use_ += chunk.size();
        return chunk;
    }

    void give_back(Chunk& chunk) {
        bytes_in_use_ -= chunk.size();
        if (!own_ && chunk.is_from(staging_.small)) std::swap(own_, chunk);
        chunk.reset();
    }

    std::size_t registered_bytes() const { return bytes_in_use_ + (own_ ? small_chunk_size : 0); }

private:
    static constexpr std::size_t max_bytes_in_use = large_chunks_per_link * large_chunk_size;

    Device::Staging& staging_;
    Chunk own_;
    std::size_t bytes_in_use_ = 0;
};

} // namespace uvrdma::detail::verbs
