#pragma once

#include "limits.hpp"

#include <array>
#include <map>
#include <memory>
#include <string>
#include <uvrdma/uvrdma.hpp>

namespace nvme {

/// What a host says in the Connect command of each of its queues.
struct Attachment {
    std::string subsystem_name;
    std::string host_name;
    std::array<std::byte, 16> host_id;

    bool operator==(const Attachment&) const = default;
};

/// The state that the queues of one attachment share. It serves for as long as its admin queue is open.
class Controller {
public:
    Controller(std::uint16_t id, Attachment attachment, uvrdma::Endpoint admin_queue);

    std::uint16_t id() const { return id_; }
    const Attachment& attachment() const { return attachment_; }

    /// The register CC.
    std::uint32_t configuration() const { return configuration_; }
    /// Ends the I/O queues, if the new value disables the controller or shuts it down.
    void configure(std::uint32_t configuration);
    bool is_enabled() const;
    bool is_shut_down() const;
    bool accepts_io_queues() const;

    std::uint16_t io_queue_count() const { return io_queue_count_; }
    /// Grants as many as the limit allows. Throws a Refusal if an I/O queue is open.
    void ask_for_io_queues(std::uint16_t count);
    bool is_free_io_queue_id(std::uint16_t queue_id) const;
    void add_io_queue(std::uint16_t queue_id, const uvrdma::Endpoint& queue);
    void end_io_queues();

    /// Notes a request for an asynchronous event. Throws a Refusal if one waits already.
    void hold_event_request();

private:
    std::uint16_t id_;
    Attachment attachment_;
    uvrdma::Endpoint admin_queue_;
    std::array<uvrdma::Endpoint, max_io_queues> io_queues_; ///< Their ids begin at 1.
    std::uint16_t io_queue_count_ = max_io_queues;
    std::uint32_t configuration_ = 0;
    bool holds_event_request_ = false;
};

/// Finds controllers by their ids. Their queues own them.
class ControllerTable {
public:
    /// Throws a Refusal at `max_controllers`.
    std::shared_ptr<Controller> create(const Attachment& attachment, const uvrdma::Endpoint& admin_queue);
    /// Returns null for an unknown id.
    std::shared_ptr<Controller> find(std::uint16_t id) const;

private:
    std::map<std::uint16_t, std::weak_ptr<Controller>> controllers_;
    std::uint16_t last_id_ = 0;
};

} // namespace nvme
