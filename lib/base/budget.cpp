#include "base/budget.hpp"

#include "base/bytes.hpp"

namespace uvrdma::detail {

bool Budget::Lease::try_resize(std::size_t size) {
    if (size > size_) {
        // The last eighth of the share is for those that have nothing yet.
        const std::size_t for_newcomers = need_ == Need::optional && size_ != 0 ? budget_->optional_share() / 8 : 0;
        if (size - size_ > rest_of(budget_->room_for(need_), for_newcomers)) return false;
    }
    resize(size);
    return true;
}

void Budget::Lease::resize(std::size_t size) {
    if (size == size_) return;
    budget_->used_.at(static_cast<std::size_t>(need_)) += size - size_; // it wraps around for a smaller size
    size_ = size;
}

void Budget::Lease::change_need(Need need) {
    const std::size_t size = size_;
    resize(0);
    need_ = need;
    resize(size);
}

Budget::Surplus::Surplus(Budget& budget, Callback<void()> give_way) : budget_(budget), give_way_(std::move(give_way)) {
    const std::lock_guard lock(fork_mutex());
    older_ = std::exchange(budget_.newest_surplus_, this);
}

Budget::Surplus::~Surplus() {
    const std::lock_guard lock(fork_mutex());
    Surplus** link = &budget_.newest_surplus_;
    while (*link != this) link = &(*link)->older_;
    *link = older_;
}

std::size_t Budget::used() const {
    return used(Need::essential) + used(Need::exposed) + used(Need::optional) + used(Need::spare);
}

std::size_t Budget::left() const {
    return rest_of(limit_, used(Need::essential) + used(Need::exposed));
}

std::size_t Budget::room_for(Need need) const {
    if (need == Need::optional) return rest_of(optional_share(), used(need));
    if (need == Need::spare) return rest_of(left() / 2, used(need));
    return rest_of(limit_, used());
}

void Budget::make_room() noexcept {
    const std::lock_guard lock(fork_mutex());
    for (Surplus* surplus = newest_surplus_; surplus; surplus = surplus->older_) {
        // What a child has inherited is still in use by its parent.
        if (!surplus->forks_.has_forked()) surplus->give_way_();
    }
}

Budget& locked_memory() {
    static constinit Budget budget; // it has no destructor, so a global Session may outlast it
    return budget;
}

} // namespace uvrdma::detail
