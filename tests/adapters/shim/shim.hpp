#pragma once

// A library that stands between a program and rdma-core. Preload it, or link to it, and set:
//
//   TEST_ADAPTER       a name from profiles.hpp: rxe or siw gets that driver's habits
//   TEST_CORRUPT       recv, write or read: the last byte of each such transfer of 1,000 bytes or more is changed
//   TEST_ADDRESS_BITS  a number below 64: the adapter compares only so many low bits of a remote address
//
// A test that links to it can also stage single faults.

#include <rdma/rdma_cma.h>

#include <functional>
#include <optional>
#include <span>

namespace shim {

struct Faults {
    // Each may change what the program is about to see.
    std::function<void(ibv_wc&)> on_completion;
    std::function<void(rdma_cm_event&)> on_event;
    /// Returns an errno value with which the call fails, or 0.
    std::function<int()> before_create_qp;
    /// It runs on the thread that accepts.
    std::function<void()> before_accept;
    std::function<void(int vector)> on_create_cq;
    std::function<void(const ibv_mr&, unsigned access)> on_registration;
    /// Gets each request that a connection posts, with the memory that it fetches, fills or opens to the peer.
    std::function<void(const ibv_send_wr&, std::span<const std::span<char>> memory)> on_request;
    /// Gets the size of each read or atomic. If it says yes, the answer's last packet, of up to 256 bytes, is never
    /// placed, and the request is reported as a success.
    std::function<bool(std::size_t)> loses_last_packet;
    /// As from rdma-core 51 on: ibv_fork_init always succeeds, and hides nothing.
    bool ignores_fork_init = false;
    /// As under iwpmd: an iWARP listener does not take the TCP port of its own number.
    bool maps_ports = false;
    /// The program gets this before the next real event.
    std::optional<rdma_cm_event> next_event;
};

Faults& faults();

} // namespace shim
