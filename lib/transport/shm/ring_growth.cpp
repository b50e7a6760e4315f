#include "transport/shm/ring_growth.hpp"

#include "loop/process_memory.hpp"
#include "transport/shm/mapping.hpp"

namespace uvrdma::detail::shm {

void RingGrowth::grow(std::size_t size) {
    if (lease_.budget().is_pressed()) return;
    start_reviews(loop_);
    std::size_t limit = std::bit_ceil(size);
    while (limit > held_ && !lease_.try_resize(in_whole_pages(limit))) limit /= 2;
    if (limit > held_ && try_open(writer_.ring()) && try_populate(writer_.ring(), limit)) held_ = limit;
    lease_.resize(in_whole_pages(held_));
    writer_.set_limit(std::min(limit, held_));
}

void RingGrowth::open_peers_ring() {
    start_reviews(loop_);
    if (!try_open(reader_.ring())) throw out_of_memory(ring_size);
    has_peer_grown_ = true;
}

bool RingGrowth::shrink_to_load() {
    shrink_own_ring();
    if (std::exchange(has_peer_grown_, false)) return true;
    if (reader_.offset() < resting_size) close_beyond_resting_size(reader_.ring());
    return held_ > resting_size;
}

void RingGrowth::shrink_own_ring() {
    const std::size_t wanted = std::bit_ceil(std::exchange(wanted_, resting_size));
    const std::size_t limit = lease_.budget().is_pressed() ? resting_size : std::min(wanted, writer_.limit());
    written_ = 0;
    if (limit == held_) return;
    writer_.set_limit(limit);
    if (writer_.try_vacate()) {
        free_pages_beyond(writer_.ring(), limit);
        if (limit == resting_size) close_beyond_resting_size(writer_.ring());
        held_ = limit;
        lease_.resize(in_whole_pages(held_));
    }
    after_writing_();
}

} // namespace uvrdma::detail::shm
