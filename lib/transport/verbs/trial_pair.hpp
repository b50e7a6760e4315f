#pragma once

#include "transport/verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// A queue pair that is connected to itself, for finding out what no query tells. It cannot be made on iWARP.
class TrialPair {
public:
    /// It takes the settings of the queue pair of `id`. If it cannot be made, each of its calls fails.
    TrialPair(Device& device, rdma_cm_id& id);

    bool post_empty_receive();
    /// Posts a request, and waits a moment for a completion.
    std::optional<ibv_wc> run(ibv_send_wr request);

private:
    struct Destroy {
        void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
        void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
    };

    std::unique_ptr<ibv_cq, Destroy> cq_;
    std::unique_ptr<ibv_qp, Destroy> qp_;
};

} // namespace uvrdma::detail::verbs
