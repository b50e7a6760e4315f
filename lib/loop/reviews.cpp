#include "loop/reviews.hpp"

namespace uvrdma::detail {
namespace {

// Memory goes back within three of these: one to see the last load, one to see none, and one for the peer to follow.
constexpr std::chrono::milliseconds review_interval{500};

} // namespace

void Elastic::start_reviews(Loop& loop) {
    if (!reviews_) loop.reviews().add(*this);
}

void Elastic::stop_reviews() noexcept {
    if (reviews_) std::exchange(reviews_, nullptr)->grown_.erase(place_);
}

void Reviews::add(Elastic& elastic) {
    if (!timer_) timer_ = std::make_unique<Timer>(loop_, [this] { review_all(); });
    elastic.place_ = grown_.insert(grown_.end(), &elastic);
    elastic.reviews_ = this;
    thread_ = std::this_thread::get_id();
    surplus_.note_taken_here();
    if (!timer_->is_running()) timer_->start(review_interval);
}

void Reviews::review_all() {
    for (auto next = grown_.begin(); next != grown_.end();) {
        Elastic& elastic = **next;
        ++next;
        if (!elastic.shrink_to_load()) elastic.stop_reviews();
    }
    if (!grown_.empty()) timer_->start(review_interval);
}

// For a session on another thread, the memory counts as held until the next review.
void Reviews::give_way_if_on_own_thread() {
    if (thread_ != std::this_thread::get_id()) return;
    for (Elastic* elastic : grown_) elastic->give_way();
}

void Reviews::close() noexcept {
    while (!grown_.empty()) grown_.front()->stop_reviews();
    timer_.reset();
}

} // namespace uvrdma::detail
