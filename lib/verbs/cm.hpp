#pragma once

// Owners for librdmacm's objects.

#include "support/address.hpp"

#include <uvrdma/options.hpp>

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>
#include <string>

namespace uvrdma::detail::verbs {

using CmChannel = std::shared_ptr<rdma_event_channel>;

/// Throws an Error; `no_such_device` if this machine has no usable RDMA device.
CmChannel open_cm_channel();

/// A copy of an event that has been acknowledged, since an id cannot be destroyed before that.
struct CmEvent {
    rdma_cm_event_type type;
    int status;
    rdma_cm_id* id; ///< In a connection request, a new one that the handler must own.
    std::uint8_t responder_resources;
    std::uint8_t initiator_depth;
    std::string private_data;
    rdma_ud_param datagram{}; ///< In a multicast join, how to reach the group.
};

class CmHandler {
public:
    virtual void on_cm_event(const CmEvent& event) = 0;

protected:
    ~CmHandler() = default;
};

/// Passes the channel's next event to the handler of its id. False if there was none.
bool dispatch_cm_event(rdma_event_channel& channel);

/// An id, and its hold on its channel. Set-up calls throw an Error.
class CmId {
public:
    CmId() = default;
    CmId(CmChannel channel, CmHandler* handler, rdma_port_space space = RDMA_PS_TCP);
    /// Takes the id of a connection request. It has no handler.
    CmId(CmChannel channel, rdma_cm_id* id);

    explicit operator bool() const { return id_ != nullptr; }
    rdma_cm_id* get() const { return id_.get(); }
    void reset();

    /// Without one, its events are dropped.
    void set_handler(CmHandler* handler) { id_->context = handler; }
    void move_to(CmChannel channel);
    void bind(Address address);
    void apply(const Options& options);
    void set_flag(int option);

    Address local_address() const { return Address(rdma_get_local_addr(get())); }
    Address peer_address() const { return Address(rdma_get_peer_addr(get())); }

private:
    struct Destroy {
        void operator()(rdma_cm_id* id) const { rdma_destroy_id(id); }
    };

    CmChannel channel_;
    std::unique_ptr<rdma_cm_id, Destroy> id_;
};

/// Makes librdmacm close the devices that are gone. Until then the kernel cannot finish removing them.
void release_removed_devices();

constexpr const char* device_node_folder = "/dev/infiniband";
bool has_device_node(const char* name);

} // namespace uvrdma::detail::verbs
