#pragma once

// A program that includes this header must link to libibverbs and librdmacm itself.

#include <uvrdma/endpoint.hpp>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

/// Direct access to verbs, the low-level interface of RDMA devices, for what the library does not offer.
namespace uvrdma::verbs {

/// An endpoint's rdma-core objects. They belong to the library: query them, and register memory in `pd`,
/// but do not post to, modify or destroy them.
struct Objects {
    rdma_cm_id* id = nullptr; ///< Valid until the connection ends, which may be before `on_close` runs.
    ibv_qp* qp = nullptr;     ///< Valid for as long as `id` is.
    ibv_pd* pd = nullptr;     ///< Valid until the session closes or the device is removed.
};

/// The objects behind `endpoint`. Throws `Error` if it is closed or not on the verbs transport.
UVRDMA_API Objects objects(const Endpoint& endpoint);

/// Posts one work request, in order with the endpoint's other operations.
/// Unless the endpoint speaks the plain protocol on verbs, it fails with `std::errc::not_supported`.
/// The request is copied; the memory that it names must stay valid until `done` runs, even if inline.
/// `wr_id` is ignored. Throws `Error` for a chain, or for more than 8 scatter entries. A request with more entries
/// than the device takes fails with `std::errc::invalid_argument`.
UVRDMA_API void post(const Endpoint& endpoint, const ibv_send_wr& request, Completion done);

/// A number that came with a peer's message or write. Verbs calls it immediate data.
struct Immediate {
    std::uint32_t value = 0;  ///< The number, in this host's byte order.
    bool is_of_write = false; ///< Whether it came with a write. If not, its message is the next to be delivered.
    std::size_t size = 0;     ///< The number of bytes in that write or message.
};

/// Gives `heard` each number that arrives, in order with the messages: it waits behind an unread message, and during
/// a pause. Until this is called, numbers are dropped, so call it in the callback that is given the endpoint.
/// The first write whose number is dropped is reported to `Session::on_log`.
/// Throws `Error` unless the endpoint speaks the plain protocol on verbs.
UVRDMA_API void on_immediate(const Endpoint& endpoint, Callback<void(const Immediate&)> heard);

/// Whether the endpoint speaks the plain protocol on InfiniBand or RoCE, which the next two calls need.
UVRDMA_API bool can_send_immediate(const Endpoint& endpoint);

/// Does what `Endpoint::send` does, and sends the number `immediate` along.
/// Unless `can_send_immediate`, it fails with `std::errc::not_supported`.
UVRDMA_API void send_with_immediate(const Endpoint& endpoint, Payload message, std::uint32_t immediate,
                                    Completion done = {});
/// Borrowed memory needs a callback, which tells when the loan ends.
template <class Byte> void send_with_immediate(const Endpoint&, Borrowed<Byte>, std::uint32_t) = delete;

/// Does what `Endpoint::write` does, and tells the peer `immediate` once the data is in place. That uses one of the
/// peer's receives. The write is never split, so the limits of a message apply, as do those of `send_with_immediate`.
UVRDMA_API void write_with_immediate(const Endpoint& endpoint, const RemoteKey& target, Payload data,
                                     std::uint32_t immediate, Completion done = {});
/// Borrowed memory needs a callback, which tells when the loan ends.
template <class Byte>
void write_with_immediate(const Endpoint&, const RemoteKey&, Borrowed<Byte>, std::uint32_t) = delete;

} // namespace uvrdma::verbs
