#pragma once

#include "base/bytes.hpp"
#include "net/address.hpp"
#include "transport/verbs/cm_channel.hpp"

#include <uvrdma/options.hpp>

#include <optional>

namespace uvrdma::detail::verbs {

/// An id of librdmacm, and its hold on its channel. Set-up calls throw an Error.
class CmId {
public:
    CmId() = default;
    CmId(std::shared_ptr<CmChannel> channel, CmHandler* handler, rdma_port_space space = RDMA_PS_TCP);
    /// Takes the id of a connection request. It has no handler.
    CmId(std::shared_ptr<CmChannel> channel, rdma_cm_id* id);
    CmId(CmId&& other) noexcept { swap(other); }
    CmId& operator=(CmId&& other) noexcept;
    ~CmId() { reset(); }

    explicit operator bool() const { return id_ != nullptr; }
    rdma_cm_id* get() const { return id_; }
    void reset();

    /// The events of an id without a handler are dropped.
    void set_handler(CmHandler* handler) { id_->context = handler; }
    void move_to(std::shared_ptr<CmChannel> channel);
    void bind(Address address);
    void apply(const Options& options);
    void set_flag(int option);
    void reject(Bytes private_data);

    /// Runs `call`, which may sleep, on another thread. Then `done` gets its errno value, or 0, on the loop.
    /// The id must stay where it is until then. If there is no thread, this throws an Error and calls neither.
    void call_in_pool(Loop& loop, Callback<int(rdma_cm_id*)> call, Callback<void(int)> done);

    Address local_address() const { return Address(rdma_get_local_addr(get())); }
    Address peer_address() const { return Address(rdma_get_peer_addr(get())); }

private:
    void swap(CmId& other) noexcept;
    int move_to_own_thread();
    int move_back();

    std::shared_ptr<CmChannel> channel_;
    EventChannel temporary_channel_; ///< Where the id is while a thread that is locked out of its channel works on it.
    rdma_cm_id* id_ = nullptr;
};

/// Returns the local address of `id`. A request to a link-local address comes without its interface, which this finds.
Address scoped_local_address(const std::shared_ptr<CmChannel>& channel, const CmId& id);

/// Makes librdmacm close the devices that are gone. Until then the kernel cannot finish removing them.
void release_removed_devices();

} // namespace uvrdma::detail::verbs
