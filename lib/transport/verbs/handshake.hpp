#pragma once

// What a connection's handshake offers and settles, on any driver.

#include "transport/verbs/queue_pair.hpp"

namespace uvrdma::detail::verbs {

/// Returns the parameters for `rdma_connect`. They point into `private_data`.
rdma_conn_param request_parameters(const Device& device, const std::string& private_data);
/// Does the same for `rdma_accept`.
rdma_conn_param reply_parameters(const Device& device, const std::string& private_data, const CmEvent& request);

/// How many reads this side may have outstanding, once the handshake in which it asked for `asked` is over.
std::size_t settled_read_depth(const Device& device, const QueuePair& queues, std::size_t asked,
                               const CmEvent& established, bool is_connector, bool is_framed);

// These are for InfiniBand and RoCE.

/// Returns an error if the port cannot take the packets that the client of a request would send.
Error check_path_mtu(const rdma_cm_id& request);
/// Throws an Error.
void accept_request(rdma_cm_id* id, rdma_conn_param parameters, std::optional<std::uint8_t> traffic_class);
/// Has a sender that finds no receive here try again within a millisecond, and not after the default 655.
void shorten_receiver_not_ready_wait(ibv_qp* qp);

} // namespace uvrdma::detail::verbs
