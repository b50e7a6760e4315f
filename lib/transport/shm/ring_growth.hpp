#pragma once

#include "loop/reviews.hpp"
#include "transport/shm/ring_reader.hpp"
#include "transport/shm/ring_writer.hpp"

#include <algorithm>

namespace uvrdma::detail::shm {

/// Decides how much of its two rings a link can touch. It takes pages for its own ring from the budget under load, and
/// gives them back as the load falls. In the peer's ring, it only follows the peer.
class RingGrowth final : private Elastic {
public:
    /// `lease` covers the resting size. `after_writing` is called when a review may have put a record in the ring.
    RingGrowth(Loop& loop, RingWriter& writer, const RingReader& reader, Budget::Lease lease,
               Callback<void()> after_writing)
        : loop_(loop), writer_(writer), reader_(reader), lease_(std::move(lease)),
          after_writing_(std::move(after_writing)) {}

    /// Tries to make the own ring `size` long, before `next_bytes` go into it. So that a rare message does not hold a
    /// large ring, it asks for no more than those and all that was written since the last review.
    void ask_for(std::size_t size, std::size_t next_bytes) {
        if (size <= resting_size) return;
        const auto useful = static_cast<std::size_t>(std::min<std::uint64_t>({size, written_ + next_bytes, ring_size}));
        wanted_ = std::max(wanted_, useful);
        if (useful > writer_.limit()) grow(useful);
    }
    void note_written(std::size_t size) { written_ += size; }

    /// Must come before the reader touches anything beyond the resting size. Throws an Error.
    void follow_peer() {
        if (!has_peer_grown_) open_peers_ring();
    }

private:
    void grow(std::size_t size);
    void open_peers_ring();
    bool shrink_to_load() override;
    void shrink_own_ring();

    Loop& loop_;
    RingWriter& writer_;
    const RingReader& reader_;
    Budget::Lease lease_;
    Callback<void()> after_writing_;
    std::size_t held_ = resting_size; ///< So much of the own ring has pages. The writer's limit may be lower.
    // These three describe the time since the last review.
    std::size_t wanted_ = resting_size;
    std::uint64_t written_ = 0;
    bool has_peer_grown_ = false;
};

} // namespace uvrdma::detail::shm
