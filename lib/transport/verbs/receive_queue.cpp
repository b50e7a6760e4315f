#include "transport/verbs/receive_queue.hpp"

#include "loop/random_bytes.hpp"
#include "loop/system_errors.hpp"

#include <algorithm>

namespace uvrdma::detail::verbs {
namespace {

/// Returns null if the device's small chunks are large enough.
std::unique_ptr<ChunkPool> make_own_pool(Device::Staging& staging, std::size_t size) {
    if (size <= small_chunk_size) return nullptr;
    return std::make_unique<ChunkPool>(staging.domain, size, Rights{.local_write = true});
}

} // namespace

ReceiveQueue::ReceiveQueue(Device::Staging& staging, std::size_t size, bool is_marked)
    : size_(size), own_pool_(make_own_pool(staging, size)), pool_(own_pool_ ? *own_pool_ : staging.small),
      extra_pool_(staging.domain, pool_.chunk_size(), Rights{.local_write = true}), is_marked_(is_marked) {
    if (is_marked) fill_with_random(mark_);
}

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
            id_limit_ += 2; // receives have every second id
        }
        Receive& receive = *receives_[index];
        if (receive.chunk) continue;
        receive.chunk = pool.take(Need::essential);
        // A shared chunk holds another link's bytes, and a driver can report a message that it has not put there.
        if (!own_pool_) std::fill_n(receive.chunk.data(), size_, std::byte{0});
        receive.piece = {receive.chunk.address(), static_cast<std::uint32_t>(size_), receive.chunk.lkey()};
        receive.request = {id_of(index), nullptr, &receive.piece, 1};
        queue_for_repost(receive);
        ++count_;
        --count;
    }
    if (const int error = repost(qp)) throw system_error(error, "ibv_post_recv");
}

void ReceiveQueue::prepare_unposted() {
    if (retired_ != 0) free_retired();
    must_prepare_ = is_marked_ || retired_ != 0;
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
        if (retired_ == 0 || !receive.chunk.is_from(extra_pool_)) {
            queue_for_repost(receive);
            continue;
        }
        receive.chunk.reset();
        --retired_;
        --count_;
    }
    extra_pool_.trim();
}

} // namespace uvrdma::detail::verbs
