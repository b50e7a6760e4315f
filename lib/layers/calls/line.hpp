#pragma once

#include "base/pool.hpp"
#include "layers/calls/trailer.hpp"

#include <uvrdma/calls.hpp>

namespace uvrdma::detail {

constexpr std::uint64_t no_deadline = UINT64_MAX;

/// One of the user's callbacks. It is made in advance, so that it can be queued when no memory is left.
struct Notice : Pooled {
    using Call = Callback<void(const Error&, Buffer)>;

    explicit Notice(Call&& its_call) : call(std::move(its_call)) {}

    Notice* next = nullptr;
    Call call;
    Error error;
};

using NoticePtr = std::unique_ptr<Notice>;

/// What the two halves of the calls layer use of their connection. Nothing here calls the user.
class Line {
public:
    const Endpoint& endpoint() const { return endpoint_; }
    const CallLimits& limits() const { return limits_; }

    /// Whether the endpoint takes a message now.
    bool has_room() const { return endpoint_.is_open() && endpoint_.queued_bytes() < max_queued_bytes_; }
    /// Only if there is room, and the body fits.
    void send(Payload& body, const Trailer& trailer) const {
        const auto bytes = trailer.encode();
        endpoint_.send(gather(std::move(body), bytes));
    }
    /// The longest body that the peer's endpoint takes.
    std::uint64_t max_body() const { return max_body_; }
    bool fits(std::size_t size) const { return size <= limits_.max_size && size <= max_body_; }
    /// Why a body does not fit. `what` is "request" or "reply".
    Error too_large(const char* what, std::size_t size) const;

    /// Has both halves send what they hold back, once there is room.
    virtual void wait_for_room() noexcept = 0;
    /// Has the deadlines looked at by this time of `uv_hrtime`.
    virtual void wake_by(std::uint64_t deadline_ns) noexcept = 0;
    /// Calls `notice` from the loop, unless it is null.
    virtual void tell_soon(NoticePtr notice, const Error& error) noexcept = 0;

protected:
    /// Throws an Error for the plain protocol, or a bad limit.
    Line(Endpoint endpoint, const CallLimits& limits);
    ~Line() = default;

private:
    Endpoint endpoint_;
    CallLimits limits_;
    std::size_t max_queued_bytes_;
    std::uint64_t max_body_;
};

} // namespace uvrdma::detail
