#include "transport/verbs/memory_region.hpp"

#include "loop/process_memory.hpp"

namespace uvrdma::detail::verbs {

void MemoryRegion::Index::revoke_all() {
    const std::lock_guard lock(mutex);
    for (MemoryRegion* region : std::exchange(live, {})) region->revoke();
    locked_bytes = 0;
}

std::optional<MemoryRegion::Claim> MemoryRegion::Claim::try_make(std::shared_ptr<MemoryRegion> region) {
    if (region->claims_ == 0) {
        if (region->lease_.size() > locked_memory().room_for(Need::optional)) return std::nullopt;
        region->lease_.change_need(Need::optional);
    }
    ++region->claims_;
    return Claim(std::move(region));
}

MemoryRegion::Claim::~Claim() {
    if (!region_) return;
    --region_->claims_;
    if (region_->claims_ == 0) region_->lease_.change_need(Need::spare);
}

MemoryRegion::MemoryRegion(std::shared_ptr<Index> index, ibv_mr* mr, std::uint64_t its_address, unsigned access,
                           Need need)
    : index_(std::move(index)), mr_(mr), memory_(static_cast<const std::byte*>(mr->addr), mr->length), access_(access),
      lease_(locked_memory(), need) {
    address = its_address;
    rkey = mr->rkey;
    lkey = mr->lkey;
    lease_.resize(in_whole_pages(memory_));
    const std::lock_guard lock(index_->mutex);
    index_->live.insert(this);
    index_->locked_bytes += lease_.size();
}

MemoryRegion::~MemoryRegion() {
    const std::lock_guard lock(index_->mutex);
    if (index_->live.erase(this) == 0) return;
    index_->locked_bytes -= lease_.size();
    // After a fork, both processes have the same registration, and the parent's peers may still need it.
    if (!fork_detector_.has_forked()) revoke();
}

void MemoryRegion::revoke() {
    ibv_dereg_mr(mr_.exchange(nullptr));
    lease_.resize(0);
}

} // namespace uvrdma::detail::verbs
