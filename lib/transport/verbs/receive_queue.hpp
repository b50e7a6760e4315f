#pragma once

#include "transport/verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// A link's receives. Each is posted again as soon as its message has been passed on.
class ReceiveQueue {
public:
    /// The queue pair must be destroyed before this.
    ReceiveQueue(Device& device, std::size_t size);

    static bool is_receive(std::uint64_t id) { return (id & 1) != 0; }

    /// Without those that are retired.
    std::size_t count() const { return count_ - retired_; }
    std::size_t registered_bytes() const { return count_ * pool_.chunk_size(); }

    /// Posts the receives that the link keeps for good. Throws an Error.
    void post_first(ibv_qp* qp, std::size_t count);
    /// Adds `count` extra ones, if there is locked memory to spare. Returns how many. Throws an Error.
    std::size_t add(ibv_qp* qp, std::size_t count);
    /// So many extra ones are freed, in place of being posted again.
    void retire(std::size_t count) { retired_ += count; }
    bool has_retired() const { return retired_ != 0; }

    /// Whether a successful completion is that of a message in one of these receives.
    bool has_message(const ibv_wc& completion) const {
        return completion.opcode == IBV_WC_RECV && completion.byte_len <= size_ && is_own(completion);
    }
    /// Whether it is that of a write with immediate data, which uses up a receive and puts nothing in it.
    bool was_used_by_write(const ibv_wc& completion) const {
        return completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM && is_own(completion);
    }
    /// From now on it owns no completion. After one was lost, the next message would have a gap before it.
    void give_up() { id_limit_ = 0; }
    /// Gives such a receive to the next `repost`.
    void skip(const ibv_wc& completion) { chain(*receives_[completion.wr_id >> 1]); }

    /// The message of a completion that has one. It stays valid until `repost`.
    Bytes take(const ibv_wc& completion) {
        Receive& receive = *receives_[completion.wr_id >> 1];
        chain(receive);
        return {receive.chunk.data(), completion.byte_len};
    }

    /// Posts all that were taken, as one chain. Returns an errno value.
    int repost(ibv_qp* qp) {
        if (retired_ != 0) [[unlikely]]
            free_retired();
        ibv_recv_wr* failed = nullptr;
        return unposted_ ? std::abs(ibv_post_recv(qp, std::exchange(unposted_, nullptr), &failed)) : 0;
    }

private:
    struct Receive {
        ibv_recv_wr request;
        ibv_sge piece;
        Chunk chunk; ///< Empty once it has been freed.
    };

    bool is_own(const ibv_wc& completion) const {
        return completion.wr_id < id_limit_ && receives_[completion.wr_id >> 1]->chunk;
    }
    void post(ibv_qp* qp, ChunkPool& pool, std::size_t count);
    void free_retired();
    void chain(Receive& receive) { receive.request.next = std::exchange(unposted_, &receive.request); }

    std::size_t size_;
    std::unique_ptr<ChunkPool> own_pool_; ///< For receives larger than the device's chunks.
    ChunkPool& pool_;
    ChunkPool extra_pool_; ///< Apart, so that no other link's chunk keeps its memory locked.
    std::vector<std::unique_ptr<Receive>> receives_;
    std::size_t count_ = 0;
    std::size_t retired_ = 0;
    std::uint64_t id_limit_ = 0;
    ibv_recv_wr* unposted_ = nullptr;
};

} // namespace uvrdma::detail::verbs
