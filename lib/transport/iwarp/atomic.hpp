#pragma once

// RDMAP's atomic operations (RFC 7306).

#include "transport/iwarp/terminate.hpp"

namespace uvrdma::detail::iwarp {

struct AtomicRequest {
    static constexpr std::size_t encoded_size = 52;
    static constexpr std::uint32_t fetch_add = 0;
    static constexpr std::uint32_t compare_swap = 2;

    std::uint32_t id = 0;
    std::uint32_t stag = 0;
    std::uint64_t offset = 0;
    AtomicChange change;

    /// Throws a Violation for an unknown operation.
    static AtomicRequest decode(const std::byte* at) {
        constexpr std::uint32_t opcode_mask = 0xf; // the other bits of that word are reserved
        const std::uint32_t opcode = load<std::uint32_t>(at) & opcode_mask;
        if (opcode != fetch_add && opcode != compare_swap) {
            throw Violation(Fault::unexpected_opcode, "asked for an unknown atomic operation");
        }
        AtomicOperands operands{.value = load<std::uint64_t>(at + 20)};
        if (opcode == compare_swap) operands.expected = load<std::uint64_t>(at + 36);
        return {.id = load<std::uint32_t>(at + 4),
                .stag = load<std::uint32_t>(at + 8),
                .offset = load<std::uint64_t>(at + 12),
                .change = {operands, load<std::uint64_t>(at + 28), load<std::uint64_t>(at + 44)}};
    }

    void encode(std::byte* at) const {
        store<std::uint32_t>(at, change.expected ? compare_swap : fetch_add);
        store<std::uint32_t>(at + 4, id);
        store<std::uint32_t>(at + 8, stag);
        store<std::uint64_t>(at + 12, offset);
        store<std::uint64_t>(at + 20, change.value);
        store<std::uint64_t>(at + 28, change.value_mask);
        store<std::uint64_t>(at + 36, change.expected.value_or(0));
        store<std::uint64_t>(at + 44, change.expected_mask);
    }
};

struct AtomicResponse {
    static constexpr std::size_t encoded_size = 12;

    std::uint32_t id = 0;
    std::uint64_t old_value = 0;

    static AtomicResponse decode(const std::byte* at) { return {load<std::uint32_t>(at), load<std::uint64_t>(at + 4)}; }

    void encode(std::byte* at) const {
        store<std::uint32_t>(at, id);
        store<std::uint64_t>(at + 4, old_value);
    }
};

} // namespace uvrdma::detail::iwarp
