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
/// `wr_id` is ignored. Throws `Error` for a chain, or more than one scatter entry.
UVRDMA_API void post(const Endpoint& endpoint, const ibv_send_wr& request, Completion done);

} // namespace uvrdma::verbs
