#include "transport/shm/ring_growth.hpp"

#include "transport/shm/mapping.hpp"

#include <algorithm>

namespace uvrdma::detail::shm {
namespace {

// Pages go back within three of these: one to see the last use, one to see none, and one for the reader to follow.
constexpr std::chrono::milliseconds review_interval{500};

} // namespace

void RingGrowth::grow(std::size_t size) {
    if (!timer_) {
        timer_ = std::make_unique<Timer>(loop_, [this] { review(); });
        timer_->start(review_interval);
    }
    std::size_t limit = std::bit_ceil(std::min(size, ring_size));
    while (limit > writer_.limit() && !loan_.try_raise_to(limit)) limit /= 2;
    if (limit > writer_.limit() && try_populate(ring_, limit)) writer_.set_limit(limit);
}

void RingGrowth::review() {
    timer_->start(review_interval);
    if (std::exchange(was_needed_, false)) return;
    writer_.set_limit(resting_size);
    if (writer_.try_vacate()) {
        free_pages_beyond(ring_, resting_size);
        loan_.cut_to(resting_size);
        timer_.reset();
    }
    after_writing_();
}

} // namespace uvrdma::detail::shm
