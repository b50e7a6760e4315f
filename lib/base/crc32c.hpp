#pragma once

#include "base/bytes.hpp"

#include <array>

namespace uvrdma::detail {

/// The CRC32C of bytes that may be given in parts.
class Crc32c {
public:
    Crc32c& add(Bytes bytes);
    std::uint32_t value() const { return ~state_; }
    /// As it stands in an FPDU: the low byte first, unlike every other field.
    std::array<std::byte, 4> field() const;

private:
    std::uint32_t state_ = 0xffffffff;
};

} // namespace uvrdma::detail
