#include "verbs/queue_pair.hpp"

#include "support/errors.hpp"
#include "verbs/locked_memory.hpp"

#include <algorithm>
#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

// Some devices add one and round up to a power of two.
constexpr std::size_t wanted_send_depth = 127;
// Each acknowledgement takes a lock.
constexpr unsigned events_per_acknowledgement = 64;
constexpr std::uint32_t inline_step = 16;

} // namespace

QueuePair::QueuePair(Device& device, rdma_cm_id* id, DeviceUser& user, std::size_t min_receives,
                     std::size_t max_receives)
    : id_(id) {
    const auto max_requests = static_cast<std::size_t>(device.limits().max_qp_wr);
    const auto max_completions = static_cast<std::size_t>(device.limits().max_cqe);
    const std::size_t sends = std::min({wanted_send_depth, max_requests, max_completions / 2});
    const std::size_t receives = std::min({max_receives, max_requests, max_completions - sends});
    if (receives < min_receives) {
        throw Error(std::errc::invalid_argument, "the device " + device.name() + " takes no more than " +
                                                     std::to_string(receives) + " receives (receive_count)");
    }

    // Unsignalled requests complete too when the queue pair fails, so there is room for all.
    FailureBox* box = &user;
    cq_.reset(ibv_create_cq(device.context(), static_cast<int>(sends + receives), box, device.completion_channel(), 0));
    if (!cq_) throw locking_error(errno, small_chunk_size, "ibv_create_cq");

    for (std::uint32_t inline_size = device.inline_size;; inline_size -= inline_step) {
        capacity_ = {static_cast<std::uint32_t>(sends), static_cast<std::uint32_t>(receives), 1, 1, inline_size};
        ibv_qp_init_attr attributes{box, cq_.get(), cq_.get(), nullptr, capacity_, id->qp_type, 0};
        if (rdma_create_qp(id, device.domain().get(), &attributes) == 0) break;
        if (errno != EINVAL || inline_size == 0) throw locking_error(errno, small_chunk_size, "rdma_create_qp");
    }
    device.inline_size = capacity_.max_inline_data;
}

QueuePair::~QueuePair() {
    rdma_destroy_qp(id_);
    ibv_ack_cq_events(cq_.get(), unacknowledged_events_);
}

std::size_t QueuePair::max_outstanding_reads() const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    return ibv_query_qp(get(), &attributes, IBV_QP_MAX_QP_RD_ATOMIC, &creation) == 0 ? attributes.max_rd_atomic : 1;
}

int QueuePair::arm() {
    return std::exchange(armed_, true) ? 0 : std::abs(ibv_req_notify_cq(cq_.get(), 0));
}

void QueuePair::on_event() {
    armed_ = false;
    if (++unacknowledged_events_ == events_per_acknowledgement) {
        ibv_ack_cq_events(cq_.get(), std::exchange(unacknowledged_events_, 0));
    }
}

} // namespace uvrdma::detail::verbs
