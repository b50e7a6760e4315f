#include "transport/verbs/queue_pair.hpp"

#include "base/errors.hpp"
#include "transport/verbs/locked_memory.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

// Some devices add one and round up to a power of two.
constexpr std::size_t full_send_depth = 127;
constexpr std::size_t small_send_depth = 15;
// That is a frame with a message of 64 bytes. On mlx5, both rings of a small queue pair then share one page.
constexpr std::uint32_t small_inline_size = 76;
// Each acknowledgement takes a lock.
constexpr unsigned events_per_acknowledgement = 64;
constexpr std::uint32_t inline_step = 16;

/// No device tells how large its rings will be. This is on the generous side of what drivers take.
std::size_t most_ring_bytes(const ibv_qp_cap& sizes) {
    constexpr std::size_t bytes_per_send = 768;
    constexpr std::size_t bytes_per_receive = 256;
    constexpr std::size_t fixed_bytes = 16 * kibibyte;
    return std::bit_ceil(sizes.max_send_wr) * bytes_per_send + std::bit_ceil(sizes.max_recv_wr) * bytes_per_receive +
           fixed_bytes;
}

/// What a framed link posts. Unless it is told, mlx5 makes room in each request for binding a memory window.
std::uint64_t operations_of_framed_link(const ProtectionDomain& domain) {
    constexpr std::uint64_t always = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    constexpr std::uint64_t atomics = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    return domain.has_atomics ? always | atomics : always;
}

/// Many drivers take no list of operations.
bool try_create_with_operations(rdma_cm_id* id, ibv_pd* domain, ibv_qp_init_attr& attributes,
                                std::uint64_t operations) {
    ibv_qp_init_attr_ex extended{};
    extended.qp_context = attributes.qp_context;
    extended.send_cq = attributes.send_cq;
    extended.recv_cq = attributes.recv_cq;
    extended.cap = attributes.cap;
    extended.qp_type = attributes.qp_type;
    extended.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    extended.pd = domain;
    extended.send_ops_flags = operations;
    if (rdma_create_qp_ex(id, &extended) != 0) return false;
    attributes.cap = extended.cap;
    return true;
}

Error receive_limit_error(const Device& device, std::size_t most) {
    return {std::errc::invalid_argument, "the device " + device.name() + " takes no more than " + std::to_string(most) +
                                             " receives (receive_count)"};
}

} // namespace

QueuePair::QueuePair(Device& device, const ProtectionDomain& domain, rdma_cm_id* id, DeviceUser& user,
                     const QueuePlan& plan, std::size_t send_pieces)
    : id_(id), domain_(domain.get()), operations_(plan.is_small ? operations_of_framed_link(domain) : 0),
      loan_(id, device.context()) {
    const auto max_requests = static_cast<std::size_t>(device.limits().max_qp_wr);
    const auto max_completions = static_cast<std::size_t>(device.limits().max_cqe);
    const std::size_t sends =
        std::min({plan.is_small ? small_send_depth : full_send_depth, max_requests, max_completions / 2});
    const std::size_t receives = std::min({plan.max_receives, max_requests, max_completions - sends});
    if (receives < plan.receives) throw receive_limit_error(device, receives);
    const int pieces = std::clamp(device.limits().max_sge, 1, static_cast<int>(send_pieces));
    const ibv_qp_cap wanted{.max_send_wr = static_cast<std::uint32_t>(sends),
                            .max_recv_wr = static_cast<std::uint32_t>(receives),
                            .max_send_sge = static_cast<std::uint32_t>(pieces),
                            .max_recv_sge = 1,
                            .max_inline_data =
                                std::min(device.inline_size, plan.is_small ? small_inline_size : max_inline_size)};

    try {
        create_queues(device, &user, wanted);
    } catch (const Error& error) {
        if (error != Errc::locked_memory) throw;
        cq_.reset();
        locked_memory().make_room();
        create_queues(device, &user, wanted);
    }
    if (capacity_.max_recv_wr < plan.receives) {
        rdma_destroy_qp(id_);
        throw receive_limit_error(device, capacity_.max_recv_wr);
    }
    recount_locked_memory();
}

void QueuePair::create_queues(Device& device, FailureMailbox* mailbox, const ibv_qp_cap& wanted) {
    // Unsignalled requests complete too when the queue pair fails, so there is room for all.
    const auto completions = static_cast<int>(wanted.max_send_wr + wanted.max_recv_wr);
    errno = 0;
    cq_.reset(
        ibv_create_cq(device.context(), completions, mailbox, device.completion_channel(), device.completion_vector()));
    if (!cq_) throw queue_error(errno, "ibv_create_cq", most_ring_bytes(wanted));
    create_queue_pair(device, mailbox, wanted);
}

// A driver that cannot inline so much may fail with any errno value or none, or succeed and grant less.
void QueuePair::create_queue_pair(Device& device, FailureMailbox* mailbox, const ibv_qp_cap& wanted) {
    bool was_short_of_memory = false;
    for (ibv_qp_cap asked = wanted;; asked.max_inline_data = (asked.max_inline_data - 1) / inline_step * inline_step) {
        // No connection needs several scatter entries, so it must not fail or inline less for their sake.
        ibv_qp_cap with_one_piece = asked;
        with_one_piece.max_send_sge = 1;
        const bool is_created = try_create_queue_pair(mailbox, asked) ||
                                (asked.max_send_sge > 1 && try_create_queue_pair(mailbox, with_one_piece));
        if (is_created) {
            const bool has_met_limit = asked.max_inline_data < wanted.max_inline_data && !was_short_of_memory;
            if (has_met_limit) device.inline_size = asked.max_inline_data;
            return;
        }
        if (asked.max_inline_data == 0) throw queue_error(errno, "rdma_create_qp", most_ring_bytes(wanted));
        if (errno == ENOMEM) was_short_of_memory = true;
    }
}

/// Leaves the cause of a failure in errno.
bool QueuePair::try_create_queue_pair(FailureMailbox* mailbox, const ibv_qp_cap& asked) {
    ibv_qp_init_attr attributes{.qp_context = mailbox,
                                .send_cq = cq_.get(),
                                .recv_cq = cq_.get(),
                                .srq = nullptr,
                                .cap = asked,
                                .qp_type = id_->qp_type,
                                .sq_sig_all = 0};
    const bool is_created = operations_ != 0 && try_create_with_operations(id_, domain_, attributes, operations_);
    errno = 0;
    if (!is_created && rdma_create_qp(id_, domain_, &attributes) != 0) return false;
    const ibv_qp_cap& granted = attributes.cap;
    capacity_ = {.max_send_wr = std::min(asked.max_send_wr, granted.max_send_wr),
                 .max_recv_wr = std::min(asked.max_recv_wr, granted.max_recv_wr),
                 .max_send_sge = std::clamp(granted.max_send_sge, 1U, asked.max_send_sge),
                 .max_recv_sge = 1,
                 .max_inline_data = std::min(asked.max_inline_data, granted.max_inline_data)};
    return true;
}

QueuePair::~QueuePair() {
    rdma_destroy_qp(id_);
    ibv_ack_cq_events(cq_.get(), unacknowledged_events_);
    cq_.reset();
    recount_locked_memory();
}

ibv_qp_attr QueuePair::query() const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    if (ibv_query_qp(get(), &attributes, IBV_QP_STATE | IBV_QP_MAX_QP_RD_ATOMIC, &creation) != 0) {
        attributes = {};
        attributes.qp_state = IBV_QPS_UNKNOWN;
    }
    return attributes;
}

bool QueuePair::has_stopped() const {
    const ibv_qp_state state = query().qp_state;
    return state != IBV_QPS_RTS && state != IBV_QPS_UNKNOWN;
}

int QueuePair::arm() {
    if (is_armed_) return 0;
    is_armed_ = true;
    return std::abs(ibv_req_notify_cq(cq_.get(), 0));
}

void QueuePair::on_event() {
    is_armed_ = false;
    ++unacknowledged_events_;
    if (unacknowledged_events_ < events_per_acknowledgement) return;
    ibv_ack_cq_events(cq_.get(), unacknowledged_events_);
    unacknowledged_events_ = 0;
}

} // namespace uvrdma::detail::verbs
