#pragma once

// What the device and the connection manager report, in the user's terms.

#include "verbs/cm.hpp"

#include <uvrdma/error.hpp>

namespace uvrdma::detail::verbs {

Error describe_failure(ibv_wc_status status);
Error describe_failure(ibv_event_type event);
Error describe_failure(const CmEvent& event);

/// Whether a failed connection attempt was turned down by the listening application.
bool is_rejection(const CmEvent& event);

} // namespace uvrdma::detail::verbs
