#pragma once

#include "transport/verbs/chunk_pool.hpp"

#include <infiniband/verbs.h>

namespace uvrdma::detail::verbs {

/// A link's receives. Each is posted again as soon as its message has been passed on.
class ReceiveQueue {
public:
    /// The first receives come from `links_pool`, if they fit its chunks. With `is_marked`, each receive begins with
    /// `mark` until a message comes. The queue pair must be destroyed before this.
    ReceiveQueue(ChunkPool& links_pool, std::size_t size, bool is_marked);

    /// The ids of receives are odd, and those of the send queue's requests are even.
    static bool is_receive(std::uint64_t id) { return (id & 1) != 0; }

    /// What it has besides the link's pool.
    std::size_t registered_bytes() const;

    // These three throw an Error, and come in this order.
    /// Posts a receive that only the first message uses.
    void post_for_one_message(ibv_qp* qp, std::size_t size);
    /// Posts the receives that the link keeps for good.
    void post_first(ibv_qp* qp, std::size_t count);
    /// See `Link::keep_extra_receives`.
    std::size_t keep_extra(ibv_qp* qp, std::size_t count);
    std::size_t kept_extra_count() const { return kept_extra_count_; }
    bool has_retired() const { return extra_count_ > kept_extra_count_; }

    /// Whether a successful completion is that of a message in one of these receives.
    bool has_message(const ibv_wc& completion) const {
        return completion.opcode == IBV_WC_RECV && is_own(completion) &&
               completion.byte_len <= receive_with(completion.wr_id).piece.length;
    }
    /// Whether it is that of a message or a write with immediate data, either of which uses up a receive.
    bool has_immediate(const ibv_wc& completion) const {
        const bool is_receive = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM ||
                                (completion.opcode == IBV_WC_RECV && (completion.wc_flags & IBV_WC_WITH_IMM) != 0);
        return is_receive && is_own(completion);
    }
    Bytes receive_of(const ibv_wc& completion) const { return {receive_with(completion.wr_id).chunk.data(), size_}; }
    Bytes mark() const { return mark_; }
    /// Takes no later completion for its own. After one was lost, the next message would have a gap before it.
    void disown_completions() { id_limit_ = 0; }
    /// Gives a receive that a write has used to the next `repost`.
    void skip(const ibv_wc& completion) { queue_for_repost(receive_with(completion.wr_id)); }

    /// Returns the message of a completion that has one. It stays valid until `repost`.
    Bytes take(const ibv_wc& completion) {
        Receive& receive = receive_with(completion.wr_id);
        queue_for_repost(receive);
        return {receive.chunk.data(), completion.byte_len};
    }

    /// Posts all that were taken, as one chain. Returns an errno value.
    int repost(ibv_qp* qp) {
        if (must_prepare_) [[unlikely]] {
            prepare_unposted();
        }
        return post_unposted(qp);
    }

private:
    struct Receive {
        ibv_recv_wr request;
        ibv_sge piece;
        Chunk chunk; ///< Empty once it has been freed.
    };

    static std::uint64_t id_of(std::size_t index) { return (index << 1) | 1; }
    Receive& receive_with(std::uint64_t id) const { return *receives_[id >> 1]; }
    bool is_own(const ibv_wc& completion) const {
        return completion.wr_id < id_limit_ && receive_with(completion.wr_id).chunk;
    }
    std::size_t post(ibv_qp* qp, ChunkPool& pool, std::size_t count, std::size_t size);
    int post_unposted(ibv_qp* qp) {
        if (!unposted_) return 0;
        ibv_recv_wr* first = std::exchange(unposted_, nullptr);
        ibv_recv_wr* failed = nullptr;
        return std::abs(ibv_post_recv(qp, first, &failed));
    }
    void prepare_unposted();
    void mark_unposted();
    void free_retired();
    void queue_for_repost(Receive& receive) {
        receive.request.next = unposted_;
        unposted_ = &receive.request;
    }

    std::size_t size_;
    std::unique_ptr<ChunkPool> own_pool_; ///< For receives larger than the link's chunks.
    ChunkPool& pool_;
    ChunkPool extra_pool_;
    std::unique_ptr<ChunkPool> pool_for_one_;
    std::vector<std::unique_ptr<Receive>> receives_;
    std::size_t extra_count_ = 0;      ///< The receives that are not from `pool_`.
    std::size_t kept_extra_count_ = 0; ///< Those of them that are not retired.
    std::uint64_t id_limit_ = 0;       ///< Every receive has a lower id.
    ibv_recv_wr* unposted_ = nullptr;
    std::array<std::byte, 8> mark_{};
    bool is_marked_;
    bool must_prepare_ = is_marked_; ///< Receives may have to be freed or marked before they are posted again.
};

} // namespace uvrdma::detail::verbs
