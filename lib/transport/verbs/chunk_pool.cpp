#include "transport/verbs/chunk_pool.hpp"

#include "base/errors.hpp"
#include "loop/process_memory.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace uvrdma::detail::verbs {
namespace {

// This is large enough to make registrations rare, and small enough to waste little of a low limit.
constexpr std::size_t usual_slab_size = 256 * kibibyte;

} // namespace

ChunkPool::Slab::~Slab() {
    registration.reset();
    if (!memory.empty()) munmap(memory.data(), memory.size());
}

bool ChunkPool::add_slab(std::size_t count) {
    const std::size_t size = in_whole_pages(count * chunk_size_);
    if (!is_essential(need_)) {
        if (size > locked_memory().room_for(need_)) return false;
        start_reviews(origin_.loop);
    }
    Slabs made(1);
    Slab& slab = made.front();
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        if (!is_essential(need_)) return false;
        throw out_of_memory(size);
    }
    slab.pool = this;
    slab.place = made.begin();
    slab.memory = {static_cast<std::byte*>(memory), size};
    madvise(memory, size, MADV_WIPEONFORK); // or each uv_spawn would copy these pinned pages
    Rights rights = origin_.rights;
    rights.any_order = true;
    slab.registration = origin_.domain.register_memory(slab.memory, rights, need_);
    if (!slab.registration) return false;
    slab.address = slab.registration->address;
    slab.lkey = slab.registration->lkey;
    slab.count = size / chunk_size_;
    slab.free.reserve(slab.count);
    for (std::size_t left = slab.count; left > 0; --left) {
        slab.free.push_back(slab.memory.data() + (left - 1) * chunk_size_);
    }
    registered_bytes_ += size;
    count_ += slab.count;
    free_count_ += slab.count;
    unused_.splice(unused_.begin(), made);
    return true;
}

bool ChunkPool::reserve(std::size_t count) {
    return free_count_ >= count || add_slab(count - free_count_);
}

bool ChunkPool::try_grow() {
    if (is_essential(need_)) return false;
    const std::size_t usual = std::min(count_, usual_slab_size / chunk_size_);
    return (usual > 1 && add_slab(usual)) || add_slab(1);
}

Chunk ChunkPool::take() {
    if (is_draining_) return {};
    const bool is_busy = taken_ >= 2 * working_set();
    if (is_busy && count_ > 1 && count_ < working_set()) add_slab(working_set() - count_);
    if (free_count_ == 0 && !try_grow()) return {};
    if (partly_used_.empty()) {
        partly_used_.splice(partly_used_.begin(), unused_, unused_.begin());
        idle_slabs_ = std::min(idle_slabs_, unused_.size());
    }
    Slab& slab = partly_used_.front();
    std::byte* data = slab.free.back();
    slab.free.pop_back();
    if (slab.free.empty()) full_.splice(full_.begin(), partly_used_, slab.place);
    --free_count_;
    ++taken_;
    return {slab, data};
}

void ChunkPool::put_back(Slab& slab, std::byte* data) {
    if (slab.free.empty()) partly_used_.splice(partly_used_.end(), full_, slab.place);
    slab.free.push_back(data);
    ++free_count_;
    if (slab.free.size() == slab.count) unused_.splice(unused_.begin(), partly_used_, slab.place);
}

bool ChunkPool::shrink_to_load() {
    const std::size_t taken = std::exchange(taken_, 0);
    const bool is_pressed = locked_memory().is_pressed();
    if (is_pressed || 2 * taken < count_) {
        trim();
    } else {
        drop_unused(idle_slabs_, taken >= working_set() ? working_set() : 0);
    }
    idle_slabs_ = unused_.size();
    is_draining_ = is_pressed && count_ != 0;
    return count_ != 0;
}

void ChunkPool::drop_unused(std::size_t slabs, std::size_t chunks_to_keep) noexcept {
    for (; slabs > 0 && count_ - unused_.back().count >= chunks_to_keep; --slabs) {
        const Slab& slab = unused_.back();
        registered_bytes_ -= slab.memory.size();
        count_ -= slab.count;
        free_count_ -= slab.count;
        unused_.pop_back();
    }
    idle_slabs_ = 0;
}

} // namespace uvrdma::detail::verbs
