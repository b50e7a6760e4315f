#pragma once

#include "transport/fabric.hpp"
#include "transport/verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// A queue pair and the completion queue that is its alone, so that no completion outlives its link.
class QueuePair {
public:
    /// The sizes are cut to the device's limits, but not below the plan's first receives. Throws an Error.
    QueuePair(Device& device, const ProtectionDomain& domain, rdma_cm_id* id, DeviceUser& user, const QueuePlan& plan,
              std::size_t send_pieces);
    QueuePair(const QueuePair&) = delete;
    QueuePair& operator=(const QueuePair&) = delete;
    ~QueuePair();

    ibv_qp* get() const { return id_->qp; }
    ibv_cq* completions() const { return cq_.get(); }
    /// What was both asked for and granted.
    const ibv_qp_cap& capacity() const { return capacity_; }
    /// Asks the device for its current attributes. Drivers leave at 0 what they do not report.
    ibv_qp_attr query() const;
    /// Whether the device has taken it out of service, as when the peer has closed.
    bool has_stopped() const;

    /// Asks for one event, at the next completion. Returns an errno value.
    int arm();
    void on_event();

private:
    struct DestroyQueue {
        void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
    };

    /// Has librdmacm make the id's queue pair on the device's own context, if that is not librdmacm's.
    class ContextLoan {
    public:
        ContextLoan(rdma_cm_id* id, ibv_context* context) : id_(id), former_(std::exchange(id->verbs, context)) {}
        ContextLoan(const ContextLoan&) = delete;
        ContextLoan& operator=(const ContextLoan&) = delete;
        ~ContextLoan() { id_->verbs = former_; }

    private:
        rdma_cm_id* id_;
        ibv_context* former_;
    };

    void create_queues(Device& device, FailureMailbox* mailbox, const ibv_qp_cap& wanted);
    void create_queue_pair(Device& device, FailureMailbox* mailbox, const ibv_qp_cap& wanted);
    bool try_create_queue_pair(FailureMailbox* mailbox, const ibv_qp_cap& asked);

    rdma_cm_id* id_;
    ibv_pd* domain_;
    std::uint64_t operations_ = 0; ///< The operations that a small queue pair is made for, or 0 for all.
    ContextLoan loan_;
    std::unique_ptr<ibv_cq, DestroyQueue> cq_;
    ibv_qp_cap capacity_{};
    unsigned unacknowledged_events_ = 0;
    bool is_armed_ = false;
};

} // namespace uvrdma::detail::verbs
