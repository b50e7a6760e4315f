#pragma once

#include "verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// A queue pair and the completion queue that is its alone, so that no completion outlives its link.
class QueuePair {
public:
    /// The sizes are cut to the device's limits, but for `min_receives`. Throws an Error.
    QueuePair(Device& device, rdma_cm_id* id, DeviceUser& user, std::size_t min_receives, std::size_t max_receives);
    QueuePair(const QueuePair&) = delete;
    QueuePair& operator=(const QueuePair&) = delete;
    ~QueuePair();

    ibv_qp* get() const { return id_->qp; }
    ibv_cq* completions() const { return cq_.get(); }
    const ibv_qp_cap& capacity() const { return capacity_; }
    /// What the handshake has settled.
    std::size_t max_outstanding_reads() const;

    /// Asks for one event, at the next completion. Returns an errno value.
    int arm();
    void on_event();

private:
    struct DestroyQueue {
        void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
    };

    rdma_cm_id* id_;
    std::unique_ptr<ibv_cq, DestroyQueue> cq_;
    ibv_qp_cap capacity_{};
    unsigned unacknowledged_events_ = 0;
    bool armed_ = false;
};

} // namespace uvrdma::detail::verbs
