#pragma once

#include "transport/link.hpp"

namespace uvrdma::detail {

/// Why a listener has not taken a client.
struct Rejection {
    Error error;
    std::string private_data{}; ///< What the listener's application has said.
    /// Whether another address or transport would only hide the cause.
    bool is_final = true;
};

/// For a framed client whose listener speaks the plain protocol.
Rejection by_plain_listener();
/// For two sides that do not have the same secret.
Rejection denial(std::string_view cause);
/// For a rejection that came with `private_data`.
Rejection explain_rejection(Bytes private_data, const LinkFacts& link);

} // namespace uvrdma::detail
