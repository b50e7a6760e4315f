#include "transport/iwarp/atomic.hpp"

#include <atomic>

namespace uvrdma::detail::iwarp {

AtomicRequest AtomicRequest::decode(const std::byte* at) {
    constexpr std::uint32_t opcode_mask = 0xf; // the other bits of that word are reserved
    return {.opcode = load<std::uint32_t>(at) & opcode_mask,
            .id = load<std::uint32_t>(at + 4),
            .stag = load<std::uint32_t>(at + 8),
            .offset = load<std::uint64_t>(at + 12),
            .value = load<std::uint64_t>(at + 20),
            .value_mask = load<std::uint64_t>(at + 28),
            .expected = load<std::uint64_t>(at + 36),
            .expected_mask = load<std::uint64_t>(at + 44)};
}

void AtomicRequest::encode(std::byte* at) const {
    store<std::uint32_t>(at, opcode);
    store<std::uint32_t>(at + 4, id);
    store<std::uint32_t>(at + 8, stag);
    store<std::uint64_t>(at + 12, offset);
    store<std::uint64_t>(at + 20, value);
    store<std::uint64_t>(at + 28, value_mask);
    store<std::uint64_t>(at + 36, expected);
    store<std::uint64_t>(at + 44, expected_mask);
}

std::uint64_t AtomicRequest::apply(std::uint64_t& target) const {
    const std::atomic_ref shared(target);
    std::uint64_t old = shared.load();
    while (true) {
        const std::uint64_t unmasked = old & ~value_mask;
        std::uint64_t next = 0;
        if (opcode == compare_swap) {
            const bool is_as_expected = ((old ^ expected) & expected_mask) == 0;
            if (!is_as_expected) return old;
            next = unmasked | (value & value_mask);
        } else {
            // The masked bits are added by exclusive or, which drops their carries.
            next = (unmasked + (value & ~value_mask)) ^ ((old ^ value) & value_mask);
        }
        if (shared.compare_exchange_weak(old, next)) return old;
    }
}

} // namespace uvrdma::detail::iwarp
