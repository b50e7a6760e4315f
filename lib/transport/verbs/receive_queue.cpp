#include "transport/verbs/receive_queue.hpp"

#include "loop/system_errors.hpp"

#include <algorithm>

namespace uvrdma::detail::verbs {

ReceiveQueue::ReceiveQueue(Device& device, std::size_t size)
    : size_(size), own_pool_(size > small_chunk_size
                                 ? std::make_unique<ChunkPool>(device.domain(), size, Rights{.local_write = true})
                                 : nullptr),
      pool_(own_pool_ ? *own_pool_ : device.outgoing().small),
      extra_pool_(device.domain(), pool_.chunk_size(), Rights{.local_write = true}) {}

void ReceiveQueue::post_first(ibv_qp* qp, std::size_t count) {
    pool_.reserve(count, Need::essential);
    post(qp, pool_, count);
}

std::size_t ReceiveQueue::add(ibv_qp* qp, std::size_t count) {
    const std::size_t kept = std::min(count, retired_);
    retired_ -= kept;
    if (!extra_pool_.reserve(count - kept, Need::optional)) return kept;
    post(qp, extra_pool_, count - kept);
    return count;
}

void ReceiveQueue::post(ibv_qp* qp, ChunkPool& pool, std::size_t count) {
    for (std::size_t index = 0; count > 0; ++index) {
        if (index == receives_.size()) {
            receives_.push_back(std::make_unique<Receive>());
            id_limit_ += 2;
        }
        Receive& receive = *receives_[index];
        if (receive.chunk) continue;
        receive.chunk = pool.take(Need::essential);
        receive.piece = {reinterpret_cast<std::uintptr_t>(receive.chunk.data()), static_cast<std::uint32_t>(size_),
                         receive.chunk.lkey()};
        receive.request = {index << 1 | 1, nullptr, &receive.piece, 1};
        chain(receive);
        ++count_;
        --count;
    }
    if (const int error = repost(qp)) throw system_error(error, "ibv_post_recv");
}

void ReceiveQueue::free_retired() {
    for (ibv_recv_wr* next = std::exchange(unposted_, nullptr); next;) {
        Receive& receive = *receives_[std::exchange(next, next->next)->wr_id >> 1];
        if (retired_ == 0 || !receive.chunk.is_from(extra_pool_)) {
            chain(receive);
            continue;
        }
        receive.chunk.reset();
        --retired_;
        --count_;
    }
    extra_pool_.trim();
}

} // namespace uvrdma::detail::verbs
