#pragma once

#include "endpoint/description.hpp"

namespace uvrdma::detail {

/// The error for a listener that speaks `listeners_protocol`, when the client speaks the other one.
Error protocol_mismatch(std::string_view listeners_protocol);

/// The error for two sides that do not have the same secret. It is noted in `description`.
Error deny(std::string_view cause, Description& description);

/// The error for a rejection that came with `private_data`. What else that tells goes into `description`.
Error explain_rejection(Bytes private_data, const LinkFacts& link, Description& description);

} // namespace uvrdma::detail
