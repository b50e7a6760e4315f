#pragma once

#include "endpoint/description.hpp"

namespace uvrdma::detail {

/// The error for a framed client whose listener speaks the plain protocol.
Error plain_listener_error();

/// The error for two sides that do not have the same secret. It is noted in `description`.
Error deny(std::string_view cause, Description& description);

/// The error for a rejection that came with `private_data`. What else that tells goes into `description`.
Error explain_rejection(Bytes private_data, const LinkFacts& link, Description& description);

} // namespace uvrdma::detail
