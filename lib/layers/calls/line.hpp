#pragma once

#include "endpoint/connection.hpp"
#include "layers/calls/trailer.hpp"

#include <uvrdma/calls.hpp>

namespace uvrdma::detail {

constexpr std::uint64_t no_deadline = UINT64_MAX;

std::uint32_t time_on_wire(std::uint64_t deadline_ns, std::uint64_t now_ns);

/// What the two halves of the calls layer use of their connection. Nothing here calls the user.
class Line {
public:
    /// Throws an Error for the plain protocol, or a bad limit.
    Line(Endpoint endpoint, const CallLimits& limits);

    const Endpoint& endpoint() const { return endpoint_; }
    Connection& connection() const { return connection_; }
    const CallLimits& limits() const { return limits_; }

    /// Why a call or a reply cannot start now, or no error.
    Error check_order() const { return connection_.user_calls().limits().check_order(); }
    /// Queues a message whose body fits, unless the endpoint is closed. Returns its number.
    /// A request is told what is left until `deadline_ns` when it goes out, however long it waits for that.
    std::uint64_t send(Payload& body, const Trailer& trailer, std::uint64_t deadline_ns = no_deadline) const noexcept;
    /// Until this is so, the peer cannot have the message with that number.
    bool has_sent(std::uint64_t number) const { return connection_.last_message_sent() >= number; }

    /// The longest body that the peer's endpoint takes.
    std::uint64_t max_body() const { return max_body_; }
    bool fits(std::size_t size) const { return size <= limits_.max_size && size <= max_body_; }
    /// Why a body does not fit. `what` is "request" or "reply".
    Error too_large(const char* what, std::size_t size) const;

    /// Calls `notice` from the loop, unless it is null.
    void tell_soon(NoticePtr notice, const Error& error) const noexcept {
        connection_.user_calls().run_soon(std::move(notice), error);
    }

private:
    Endpoint endpoint_;
    Connection& connection_;
    CallLimits limits_;
    std::uint64_t max_body_;
};

} // namespace uvrdma::detail
