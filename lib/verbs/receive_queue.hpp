#pragma once

#include "verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// A link's receives. Each is posted again as soon as its message has been passed on.
class ReceiveQueue {
public:
    /// The queue pair must be destroyed before this.
    ReceiveQueue(Device& device, std::size_t size);

    static bool is_receive(std::uint64_t id) { return (id & 1) != 0; }

    std::size_t count() const { return receives_.size(); }
    std::size_t registered_bytes() const { return count() * pool_.chunk_size(); }

    /// Posts `count` more. Throws an Error if they are essential and not to be had.
    bool add(ibv_qp* qp, std::size_t count, Need need);

    /// The message of a completion. It stays valid until `repost`.
    Bytes take(const ibv_wc& completion) {
        Receive& receive = *receives_[completion.wr_id >> 1];
        chain(receive);
        return {receive.chunk.data(), completion.byte_len};
    }

    /// Posts all that were taken, as one chain. Returns an errno value.
    int repost(ibv_qp* qp) {
        ibv_recv_wr* failed = nullptr;
        return unposted_ ? std::abs(ibv_post_recv(qp, std::exchange(unposted_, nullptr), &failed)) : 0;
    }

private:
    struct Receive {
        ibv_recv_wr request;
        ibv_sge piece;
        Chunk chunk;
    };

    void chain(Receive& receive) { receive.request.next = std::exchange(unposted_, &receive.request); }

    std::size_t size_;
    std::unique_ptr<ChunkPool> own_pool_; ///< For receives larger than the device's chunks.
    ChunkPool& pool_;
    std::vector<std::unique_ptr<Receive>> receives_;
    ibv_recv_wr* unposted_ = nullptr;
};

} // namespace uvrdma::detail::verbs
