#pragma once

#include "command.hpp"
#include "controller.hpp"
#include "disk.hpp"

#include <optional>
#include <vector>

namespace nvme {

/// What all queues share.
struct Subsystem {
    uvrdma::Session& session;
    Disk& disk;
    ControllerTable controllers{};
};

/// One connection of a host, which carries one queue of commands and their completions.
/// The callbacks of its endpoint and its running commands own it.
class Queue : public std::enable_shared_from_this<Queue> {
public:
    Queue(Subsystem& subsystem, uvrdma::Endpoint host, std::uint16_t id);

    /// Serves the host's commands, until the connection ends.
    void start();

    Subsystem& subsystem() const { return subsystem_; }
    const uvrdma::Endpoint& host() const { return host_; }
    std::uint16_t id() const { return id_; }
    bool is_admin_queue() const { return id_ == 0; }
    /// The position of the next command in the host's ring.
    std::uint16_t head() const { return head_; }

    /// Null until a Connect command has succeeded.
    Controller* controller() const { return controller_.get(); }
    /// A `keep_alive_timeout` of 0 lets the host be silent for ever.
    void join(std::shared_ptr<Controller> controller, std::uint16_t size, std::chrono::milliseconds keep_alive_timeout);
    void note_keep_alive();
    /// Ends the connection if its Connect or Keep Alive command is overdue.
    void check_deadline();

    /// Gives a command the buffer in which it runs. Further commands wait while all buffers are lent.
    uvrdma::Buffer lend_buffer();
    void take_back(uvrdma::Buffer buffer);

private:
    void on_capsule(const uvrdma::Buffer& capsule);
    void on_close(const uvrdma::Error& error);

    Subsystem& subsystem_;
    uvrdma::Endpoint host_;
    std::uint16_t id_;
    std::uint16_t size_ = max_queue_size;
    std::uint16_t head_ = 0;
    std::shared_ptr<Controller> controller_;
    std::chrono::milliseconds keep_alive_timeout_{0};
    std::optional<std::chrono::steady_clock::time_point> deadline_;
    std::vector<uvrdma::Buffer> idle_buffers_;
};

} // namespace nvme
