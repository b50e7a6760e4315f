#pragma once

// How mlx5 sizes its rings, as read from its provider in rdma-core. It stands in for the other drivers that lock
// theirs.

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <optional>

namespace shim {

/// What a program has asked for.
struct QueueShape {
    ibv_qp_cap sizes;
    std::optional<std::uint64_t> operations; ///< Without a list, a queue pair can do all.
    std::size_t completions;
};

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
    return (size + unit - 1) / unit * unit;
}

/// The part of each send entry that the largest operation needs for itself.
constexpr std::size_t header_of_send_entry(const QueueShape& shape) {
    const std::uint64_t operations = shape.operations.value_or(UINT64_MAX);
    const auto has_any = [operations](std::uint64_t some) { return (operations & some) != 0; };
    if (has_any(IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV)) return 192;
    if (has_any(IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)) return 48;
    if (has_any(IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ)) return 32;
    return 16;
}

constexpr std::size_t size_of_scatter_entry = 16;
constexpr std::size_t header_of_inline_data = 4;

constexpr std::size_t size_of_send_entry(const QueueShape& shape) {
    const std::size_t for_pieces = shape.sizes.max_send_sge * size_of_scatter_entry;
    const std::size_t for_inline_data = header_of_inline_data + shape.sizes.max_inline_data;
    return round_up(header_of_send_entry(shape) + std::max(for_pieces, for_inline_data), 64);
}

/// It leaves out the doorbells, of which many queues share a page.
constexpr std::size_t size_of_rings(const QueueShape& shape) {
    constexpr std::size_t page_size = 4096;
    constexpr std::size_t size_of_completion = 64;
    const std::size_t sends = std::bit_ceil(shape.sizes.max_send_wr * size_of_send_entry(shape));
    const std::size_t receives =
        std::bit_ceil(shape.sizes.max_recv_wr) * std::bit_ceil(shape.sizes.max_recv_sge * size_of_scatter_entry);
    const std::size_t completions = std::bit_ceil(shape.completions + 1) * size_of_completion;
    return round_up(sends + receives, page_size) + round_up(completions, page_size);
}

} // namespace shim
