#pragma once

#include "queue.hpp"

namespace nvme {

/// Listens for hosts, and makes a queue of each connection that it lets in.
class Target {
public:
    /// Throws `uvrdma::Error` if it cannot listen.
    Target(uv_loop_t* loop, Disk& disk, std::string_view address);
    Target(const Target&) = delete;
    Target& operator=(const Target&) = delete;

    std::string address() const { return listener_.address(); }
    /// Ends all connections. Call it once, and let `uv_run` return before you destroy the target.
    void stop();

private:
    void answer(const uvrdma::Request& request);
    void add_queue(const uvrdma::Endpoint& host);
    bool is_full();
    void check_deadlines();

    uvrdma::Session session_;
    Subsystem subsystem_;
    uvrdma::Listener listener_;
    /// A queue counts until its last command has left the disk, so that reconnecting gains a host nothing.
    std::vector<std::weak_ptr<Queue>> queues_;
    uv_timer_t deadline_timer_{};
};

} // namespace nvme
