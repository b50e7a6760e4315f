#pragma once

#include <uvrdma/session.hpp>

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

inline void add_traffic(SessionCounters& total, const Counters& counters) {
    total.messages_sent += counters.messages_sent;
    total.messages_received += counters.messages_received;
    total.bytes_sent += counters.bytes_sent;
    total.bytes_received += counters.bytes_received;
    total.bytes_written += counters.bytes_written;
    total.bytes_read += counters.bytes_read;
}

} // namespace uvrdma::detail
