#include "transport/iwarp/atomic.hpp"

#include <atomic>

namespace uvrdma::detail::iwarp {

AtomicRequest AtomicRequest::decode(const std::byte* at) {
    return {load<std::uint32_t>(at) & 0xf, load<std::uint32_t>(at + 4),  load<std::uint32_t>(at + 8),
            load<std::uint64_t>(at + 12),  load<std::uint64_t>(at + 20), load<std::uint64_t>(at + 28),
            load<std::uint64_t>(at + 36),  load<std::uint64_t>(at + 44)};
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
    for (std::uint64_t old = shared.load();;) {
        if (opcode == compare_swap && ((old ^ expected) & expected_mask) != 0) return old;
        const std::uint64_t kept = old & ~value_mask;
        const std::uint64_t next = opcode == compare_swap
                                       ? kept | (value & value_mask)
                                       : (kept + (value & ~value_mask)) ^ ((old ^ value) & value_mask);
        if (shared.compare_exchange_weak(old, next)) return old;
    }
}

} // namespace uvrdma::detail::iwarp
