#pragma once

#include "base/fifo.hpp"
#include "endpoint/internals.hpp"
#include "transport/memory.hpp"

namespace uvrdma::detail {

/// Bytes that lie in one piece, here and at the peer.
struct Extent {
    Bytes bytes;
    std::uint64_t remote_address = 0; ///< A message ignores it, except that it decides what is adjacent.
};

/// The list behind a gather or a batch, and what keeps its memory usable. No extent in it is empty.
class Extents : public Pooled {
public:
    /// Returns null if there is no memory for so many.
    static std::unique_ptr<Extents> make(std::size_t capacity);

    /// The memory that all of them lie in, so that one registration serves all. It is empty for a gather.
    Bytes common_range;

    /// Skips an empty one, and merges one that continues the last on both sides.
    void append(const Extent& extent);
    /// The bytes of all of them.
    std::size_t total_size() const { return total_size_; }
    /// What the list itself takes.
    std::size_t own_size() const { return list_->size; }
    /// The bytes of the parts whose owners it keeps.
    std::size_t owned_size() const { return owned_size_; }

    /// Those that have not been taken.
    std::span<const Extent> rest() const { return {data() + taken_, count_ - taken_}; }
    Extent take_next() { return data()[taken_++]; }

    /// Takes the owner of a part, and returns the part's bytes.
    Bytes keep(Internals::Owner& owner);
    void keep(std::shared_ptr<Registration> registration);
    void release_registrations();

private:
    /// Holds one of the two.
    struct Kept : Pooled {
        Kept* next = nullptr;
        Internals::Owner owner;
        std::shared_ptr<Registration> registration;
    };

    Extent* data() const { return reinterpret_cast<Extent*>(list_->data()); }
    Kept& add_kept();

    BlockPtr list_;
    std::size_t count_ = 0;
    std::size_t taken_ = 0;
    std::size_t total_size_ = 0;
    std::size_t owned_size_ = 0;
    Fifo<Kept> kept_;
};

} // namespace uvrdma::detail
