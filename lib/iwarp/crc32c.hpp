#pragma once

#include "support/bytes.hpp"

#include <array>

namespace uvrdma::detail::iwarp {

/// The CRC of an FPDU, which may be given in parts.
class Crc32c {
public:
    Crc32c& add(Bytes bytes);
    /// As it stands on the wire: the low byte first, unlike every other field.
    std::array<std::byte, 4> field() const;

private:
    std::uint32_t state_ = 0xffffffff;
};

} // namespace uvrdma::detail::iwarp
