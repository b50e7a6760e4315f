#pragma once

namespace uvrdma::detail {

/// What the user of a connection takes now.
struct Wanted {
    bool messages = false;
    bool lends_memory = false; ///< Each message goes into memory that the user lends for it.
    bool is_paused = false;
};

} // namespace uvrdma::detail
