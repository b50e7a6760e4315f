#pragma once

#include <uvrdma/session.hpp>

namespace uvrdma::detail {

/// Counts one connection's traffic, for itself and for its session. Nothing is counted once the session is gone.
class Traffic {
public:
    explicit Traffic(SessionCounters& session) : session_(session) {}

    const Counters& counters() const { return own_; }

    /// A message counts when the transport has it. Its completion would be too late: a device may report that after
    /// the peer's answer.
    void count_sent(std::size_t size) {
        ++own_.messages_sent;
        own_.bytes_sent += size;
        ++session_.messages_sent;
        session_.bytes_sent += size;
    }

    void count_received(std::size_t size) {
        ++own_.messages_received;
        own_.bytes_received += size;
        ++session_.messages_received;
        session_.bytes_received += size;
    }

    void count_written(std::size_t size) {
        own_.bytes_written += size;
        session_.bytes_written += size;
    }

    void count_read(std::size_t size) {
        own_.bytes_read += size;
        session_.bytes_read += size;
    }

private:
    Counters own_;
    SessionCounters& session_;
};

} // namespace uvrdma::detail
