#pragma once

#include <uvrdma/endpoint.hpp>

namespace uvrdma::detail {

/// A message counts when the transport has it. Its completion would be too late: a device may report that after the
/// peer's answer.
inline void count_sent(Counters& counters, std::size_t size) {
    ++counters.messages_sent;
    counters.bytes_sent += size;
}

inline void count_received(Counters& counters, std::size_t size) {
    ++counters.messages_received;
    counters.bytes_received += size;
}

} // namespace uvrdma::detail
