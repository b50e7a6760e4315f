#pragma once

// These give an operation its bytes, and make them last as long as it does. It must have its callback and its remote
// address by then. Each returns why it cannot, or no error.

#include "endpoint/operation.hpp"

namespace uvrdma::detail {

std::size_t total_size(std::span<Payload> parts);
/// Copies the parts one behind the other, and returns them as one.
Bytes join(std::span<Payload> parts, std::byte* target);

Error keep_payload(Operation& operation, Payload& payload);
/// Keeps the parts of a gather apart, unless they are small.
Error keep_parts(Operation& operation, std::span<Payload> parts);
/// Copies them into one piece.
Error keep_joined(Operation& operation, std::span<Payload> parts);
/// `local` is borrowed. It also checks the bounds of each segment.
Error keep_segments(Operation& operation, Bytes local, std::uint64_t remote_size, std::span<const Segment> segments);

/// Gives the operation memory of its own, for a copy or for what comes back.
Error allocate_block(Operation& operation, std::uint64_t size);
Error store_operands(Operation& operation, const AtomicOperands& operands);

} // namespace uvrdma::detail
