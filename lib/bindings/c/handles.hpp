#pragma once

// Who owns the C API's handles, and how they end.

#include "bindings/c/boundary.hpp"

#include <unordered_map>

namespace uvrdma::c {

/// The session owns it. Any callback may destroy the session, so code that goes on after one holds a reference, and
/// asks `is_released`.
struct Handle : std::enable_shared_from_this<Handle> {
    virtual ~Handle() = default;
    /// Takes this handle out of its session, which frees it.
    void release();
    bool is_released() const { return owner == nullptr; }

    uvrdma_session_t* owner = nullptr;
};

template <class Kind> std::shared_ptr<Kind> hold(Kind* handle) {
    return {handle->shared_from_this(), handle};
}

/// A handle that is freed by its last callback.
class ClosingHandle : public Handle {
public:
    bool is_closing() const { return is_closing_; }
    /// Does nothing if the handle is closing already.
    void close(Completion closed) noexcept;
    /// The same for a callback that cannot pass a failure on.
    void close_without_status(Completion closed) noexcept;
    /// Tells `ended` of the end, and leaves the handle as it is.
    void on_close(Completion ended);
    /// Brings the end here, even one that has passed: C++ calls an `on_close` whenever that is set.
    void watch_for_end();
    /// Tells of an end that had to be delayed, if there is one.
    void resume_end();
    /// The program has heard of the failure, so the log need not.
    void note_end_heard() { is_end_heard_ = true; }

private:
    virtual void set_end_callback(Completion ended) = 0;
    virtual void start_closing() = 0;
    virtual bool must_delay(const Error& /*end*/) const { return false; }
    /// Returns whether the program has heard of the end in this way.
    virtual bool tell_receiver(const Error& end) = 0;
    virtual void log_unheard_end() = 0;
    void handle_end(const Error& error);

    Completion on_ended_;
    Completion on_closed_;
    bool is_closing_ = false;
    bool tells_status_at_close_ = true;
    bool is_end_heard_ = false;
    bool is_end_delayed_ = false;
};

} // namespace uvrdma::c

/// It owns itself until `destroy`.
struct uvrdma_session_s {
    static uvrdma_session_t* open(uv_loop_t* loop, const uvrdma::SessionOptions& options);
    void destroy() noexcept;

    /// Makes a handle, and lets `fill` start what it stands for. If that throws, the handle is gone again.
    template <class Kind, class Fill> Kind* make(Fill&& fill) {
        const auto handle = std::make_shared<Kind>();
        handles.emplace(handle.get(), handle);
        handle->owner = this;
        try {
            fill(*handle);
        } catch (...) {
            handle->release();
            throw;
        }
        return handle.get();
    }

    std::unordered_map<const uvrdma::c::Handle*, std::shared_ptr<uvrdma::c::Handle>> handles;
    std::unique_ptr<uvrdma::Session> session;
    std::shared_ptr<uvrdma_session_t> self;
    bool is_closing = false;
};

struct uvrdma_request_s : uvrdma::c::Handle {
    std::optional<uvrdma::Request> request;
    std::string private_data;
    std::string peer_address;
    std::string listeners_private_data;
};

struct uvrdma_key_source_s {
    const uvrdma::KeySource& source;
};

namespace uvrdma::c {

inline Session& session_of(const uvrdma_session_t* handle) {
    return *non_null(handle, "the session")->session;
}

} // namespace uvrdma::c
