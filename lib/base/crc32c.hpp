#pragma once

#include "base/bytes.hpp"

#include <array>

namespace uvrdma::detail {

/// The CRC32C of bytes that may be given in parts.
class Crc32c {
public:
    Crc32c& add(Bytes bytes);
    std::uint32_t value() const { return ~state_; }
    /// Returns the CRC as an FPDU holds it. Its low byte comes first, unlike that of every other field.
    std::array<std::byte, 4> field() const;

private:
    std::uint32_t state_ = 0xffffffff;
};

} // namespace uvrdma::detail
