#pragma once

#include "base/bytes.hpp"

#include <uvrdma/endpoint.hpp>

namespace uvrdma::detail {

/// A message counts when the transport has it. Its completion would be too late: a device may report that after the
/// peer's answer.
inline void count_sent(Counters& counters, Bytes message) {
    ++counters.messages_sent;
    counters.bytes_sent += message.size();
}

} // namespace uvrdma::detail
