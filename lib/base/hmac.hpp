#pragma once

#include "base/bytes.hpp"

#include <array>

namespace uvrdma::detail {

using Digest = std::array<std::byte, 32>;

/// Makes `hmac_sha256` ready for use. Throws an Error if this build has none.
void prepare_hmac();

/// Throws an Error if the system fails to compute it.
Digest hmac_sha256(Bytes key, Bytes message);

} // namespace uvrdma::detail
