#include "transport/verbs/receive_queue.hpp"

#include "loop/random_bytes.hpp"
#include "loop/system_errors.hpp"

#include <algorithm>

namespace uvrdma::detail::verbs {

ReceiveQueue::ReceiveQueue(ChunkPool& links_pool, std::size_t size, bool is_marked)
    : size_(size),
      own_pool_(size > links_pool.chunk_size() ? std::make_unique<ChunkPool>(links_pool.origin(), size, Need::essential)
                                               : nullptr),
      pool_(own_pool_ ? *own_pool_ : links_pool), extra_pool_(pool_.origin(), pool_.chunk_size(), Need::optional),
      is_marked_(is_marked) {
    if (is_marked) fill_with_random(mark_);
}

std::size_t ReceiveQueue::registered_bytes() const {
    return (own_pool_ ? own_pool_->registered_bytes() : 0) + extra_pool_.registered_bytes();
}

void ReceiveQueue::post_for_one_message(ibv_qp* qp, std::size_t size) {
    pool_for_one_ = std::make_unique<ChunkPool>(pool_.origin(), size, Need::essential);
    pool_for_one_->reserve(1);
    extra_count_ += post(qp, *pool_for_one_, 1, size);
    must_prepare_ = true;
}

void ReceiveQueue::post_first(ibv_qp* qp, std::size_t count) {
    pool_.reserve(own_pool_ ? count : count + 1); // one slab has the link's chunk for staging too
    post(qp, pool_, count, size_);
}

std::size_t ReceiveQueue::keep_extra(ibv_qp* qp, std::size_t count) {
    const std::size_t missing = rest_of(count, extra_count_);
    if (missing != 0 && extra_pool_.reserve(missing)) extra_count_ += post(qp, extra_pool_, missing, size_);
    kept_extra_count_ = std::min(count, extra_count_);
    if (has_retired()) must_prepare_ = true;
    return kept_extra_count_;
}

/// Returns how many it has posted.
std::size_t ReceiveQueue::post(ibv_qp* qp, ChunkPool& pool, std::size_t count, std::size_t size) {
    std::size_t posted = 0;
    for (std::size_t index = 0; posted < count; ++index) {
        if (index == receives_.size()) {
            receives_.push_back(std::make_unique<Receive>());
            id_limit_ += 2; // receives have every second id
        }
        Receive& receive = *receives_[index];
        if (receive.chunk) continue;
        receive.chunk = pool.take();
        if (!receive.chunk) break;
        receive.piece = {receive.chunk.address(), static_cast<std::uint32_t>(size), receive.chunk.lkey()};
        receive.request = {id_of(index), nullptr, &receive.piece, 1};
        queue_for_repost(receive);
        ++posted;
    }
    // This is not `repost`, which would take a new receive for a used one, and might free it.
    mark_unposted();
    if (const int error = post_unposted(qp)) throw system_error(error, "ibv_post_recv");
    return posted;
}

void ReceiveQueue::prepare_unposted() {
    if (has_retired()) free_retired();
    must_prepare_ = is_marked_ || has_retired();
    mark_unposted();
}

void ReceiveQueue::mark_unposted() {
    if (!is_marked_) return;
    for (ibv_recv_wr* next = unposted_; next; next = next->next) {
        copy_bytes(receive_with(next->wr_id).chunk.data(), mark_);
    }
}

void ReceiveQueue::free_retired() {
    ibv_recv_wr* next = std::exchange(unposted_, nullptr);
    while (next) {
        Receive& receive = receive_with(next->wr_id);
        next = next->next;
        if (!has_retired() || receive.chunk.is_from(pool_)) {
            queue_for_repost(receive);
            continue;
        }
        receive.chunk.reset();
        --extra_count_;
    }
    extra_pool_.trim();
    if (pool_for_one_) pool_for_one_->trim();
}

} // namespace uvrdma::detail::verbs
