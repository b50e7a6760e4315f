#pragma once

// What lies behind the C API's handles.

#include "bindings/c/boundary.hpp"

#include <unordered_map>

namespace uvrdma::c {

struct Handle {
    virtual ~Handle() = default;
    /// Takes this handle out of its session, which frees it.
    void release();

    uvrdma_session_t* owner = nullptr;
};

/// A handle that is freed by its last callback.
struct ClosingHandle : Handle {
    /// Returns false if the handle was closing already.
    bool start_closing(uvrdma_done_cb closed, void* user) {
        if (is_closing) return false;
        on_closed = completion(closed, user);
        is_closing = true;
        return true;
    }

    void finish_closing(const Error& error) {
        if (on_closed) on_closed(error);
        release();
    }

    Completion on_closed;
    bool is_closing = false;
};

/// Gives a new endpoint to the C program.
uvrdma_endpoint_t* adopt(uvrdma_session_t& session, const Endpoint& endpoint);

} // namespace uvrdma::c

struct uvrdma_session_s {
    uvrdma_session_s(uv_loop_t* loop, const uvrdma::SessionOptions& options) : session(loop, options) {}

    /// Owns `handle` until it is released, or the session is freed.
    template <class Kind> Kind* keep(std::unique_ptr<Kind> handle) {
        Kind* kept = handle.get();
        kept->owner = this;
        handles.emplace(kept, std::move(handle));
        return kept;
    }

    std::unordered_map<const uvrdma::c::Handle*, std::unique_ptr<uvrdma::c::Handle>> handles;
    uvrdma::Session session;
    bool is_closing = false;
};

inline void uvrdma::c::Handle::release() {
    owner->handles.erase(this);
}

struct uvrdma_endpoint_s : uvrdma::c::ClosingHandle {
    uvrdma::Endpoint endpoint;
    std::string peer_address;
    uvrdma_recv_cb on_message = nullptr;
    void* user = nullptr;
    bool has_reported_end = false;
};
