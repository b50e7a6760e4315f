#include "iwarp/crc32c.hpp"

#include <isa-l/crc.h>

namespace uvrdma::detail::iwarp {

Crc32c& Crc32c::add(Bytes bytes) {
    if (bytes.empty()) return *this;
    // ISA-L picks the CPU's instructions at run time. It only reads, but its declaration lacks the const.
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    state_ = crc32_iscsi(data, static_cast<int>(bytes.size()), state_);
    return *this;
}

std::array<std::byte, 4> Crc32c::field() const {
    std::array<std::byte, 4> bytes{};
    store<std::uint32_t>(bytes.data(), __builtin_bswap32(~state_));
    return bytes;
}

} // namespace uvrdma::detail::iwarp
