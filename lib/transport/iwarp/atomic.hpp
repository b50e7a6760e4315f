#pragma once

// RDMAP's atomic operations (RFC 7306).

#include "base/bytes.hpp"

namespace uvrdma::detail::iwarp {

struct AtomicRequest {
    static constexpr std::size_t encoded_size = 52;
    static constexpr std::uint32_t fetch_add = 0;
    static constexpr std::uint32_t compare_swap = 2;

    std::uint32_t opcode = fetch_add;
    std::uint32_t id = 0;
    std::uint32_t stag = 0;
    std::uint64_t offset = 0;
    std::uint64_t value = 0;
    /// In an addition, it marks the bits that carry into no other. In a swap, it marks the bits that change.
    std::uint64_t value_mask = 0;
    std::uint64_t expected = 0;
    std::uint64_t expected_mask = UINT64_MAX;

    static AtomicRequest decode(const std::byte* at);
    void encode(std::byte* at) const;

    /// Acts on `target` as one step for all threads, and returns its old value.
    std::uint64_t apply(std::uint64_t& target) const;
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
