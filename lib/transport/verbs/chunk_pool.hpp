#pragma once

#include "loop/reviews.hpp"
#include "transport/memory.hpp"

#include <list>
#include <utility>
#include <vector>

namespace uvrdma::detail::verbs {

/// The largest frames, and small transfers, go through chunks of this size.
constexpr std::size_t small_chunk_size = 4 * kibibyte;
constexpr std::size_t large_chunk_size = 64 * kibibyte;
/// The depth of a link's pipeline of copies, for each purpose.
constexpr std::size_t large_chunks_per_link = 8;

/// Registered memory in chunks of one size. It lies in slabs, each with one registration. An essential pool has what
/// `reserve` has given it, and an optional one follows its load.
class ChunkPool final : private Elastic {
    struct Slab;

public:
    /// Goes back to its pool when destroyed. The pool must outlive it.
    class Chunk {
    public:
        Chunk() = default;
        Chunk(Chunk&& other) noexcept : slab_(std::exchange(other.slab_, nullptr)), data_(other.data_) {}
        Chunk& operator=(Chunk&& other) noexcept {
            std::swap(slab_, other.slab_);
            std::swap(data_, other.data_);
            return *this;
        }
        ~Chunk() { reset(); }

        explicit operator bool() const { return slab_ != nullptr; }
        std::byte* data() const { return data_; }
        std::size_t size() const { return slab_->pool->chunk_size_; }
        /// What the device calls `data()`.
        std::uint64_t address() const {
            return slab_->address + static_cast<std::size_t>(data_ - slab_->memory.data());
        }
        std::uint32_t lkey() const { return slab_->lkey; }
        std::uint32_t rkey() const { return slab_->registration->rkey; }
        bool is_from(const ChunkPool& pool) const { return slab_->pool == &pool; }

        void reset() {
            Slab* slab = std::exchange(slab_, nullptr);
            if (slab) slab->pool->put_back(*slab, data_);
        }

    private:
        friend class ChunkPool;
        Chunk(Slab& slab, std::byte* data) : slab_(&slab), data_(data) {}

        Slab* slab_ = nullptr;
        std::byte* data_ = nullptr;
    };

    /// Where a pool's memory is registered, and how.
    struct Origin {
        Loop& loop;
        Domain& domain;
        Rights rights{.local_write = true};
    };

    ChunkPool(const Origin& origin, std::size_t chunk_size, Need need)
        : origin_(origin), chunk_size_(chunk_size), need_(need) {}

    const Origin& origin() const { return origin_; }
    std::size_t chunk_size() const { return chunk_size_; }
    std::size_t registered_bytes() const { return registered_bytes_; }

    /// Makes sure that `count` chunks are free. Throws an Error if they are essential and not to be had.
    bool reserve(std::size_t count);
    /// Returns an empty chunk if there is none. Chunks that are new start zeroed.
    Chunk take();
    /// Gives unused slabs back to the system.
    void trim() noexcept { drop_unused(unused_.size(), 0); }

private:
    using Slabs = std::list<Slab>;

    struct Slab {
        ~Slab();

        ChunkPool* pool = nullptr;
        Slabs::iterator place;
        MutableBytes memory;
        RegistrationPtr registration;
        std::uint64_t address = 0;
        std::uint32_t lkey = 0;
        std::size_t count = 0;
        std::vector<std::byte*> free;
    };

    /// A busy pool that needs more than one chunk gets and keeps so many. Steady traffic then needs no registration,
    /// however its depth varies.
    std::size_t working_set() const { return chunk_size_ == large_chunk_size ? large_chunks_per_link : 0; }
    bool try_grow();
    bool add_slab(std::size_t count);
    void put_back(Slab& slab, std::byte* data);
    bool shrink_to_load() override;
    void give_way() noexcept override { trim(); }
    void drop_unused(std::size_t slabs, std::size_t chunks_to_keep) noexcept;

    Origin origin_;
    std::size_t chunk_size_;
    Need need_;
    // Each slab is in one of these, so that no step has to search.
    Slabs full_;
    Slabs partly_used_;
    Slabs unused_; ///< The one that was used last is first.
    std::size_t registered_bytes_ = 0;
    std::size_t count_ = 0;
    std::size_t free_count_ = 0;
    // These three are about the last review.
    std::size_t idle_slabs_ = 0; ///< The fewest that have been unused since.
    std::size_t taken_ = 0;      ///< The chunks that have been taken since.
    bool is_draining_ = false;   ///< It found the memory needed elsewhere, so no chunk is given out.
};

using Chunk = ChunkPool::Chunk;

} // namespace uvrdma::detail::verbs
