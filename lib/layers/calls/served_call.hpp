#pragma once

#include "layers/calls/callee.hpp"

namespace uvrdma::detail {

/// What lies behind a Call.
class ServedCall {
public:
    /// Takes `body`, and points `unanswered` at the call. The callee clears that when the call is answered.
    static Call make(std::shared_ptr<Callee> callee, const Trailer& trailer, Buffer& body, ServedCall*& unanswered);

    ServedCall(std::shared_ptr<Callee> callee, const Trailer& trailer, Buffer& body);
    ServedCall(const ServedCall&) = delete;
    ServedCall& operator=(const ServedCall&) = delete;
    ~ServedCall();

    /// Null once the call is answered.
    const Endpoint* endpoint() const { return callee_ ? &callee_->line().endpoint() : nullptr; }
    std::optional<std::chrono::milliseconds> time_left() const;
    void reply(Payload& body);
    void fail(std::errc cause, std::string_view why);

    bool is_cancelled() const { return static_cast<bool>(cancellation_); }
    void on_cancel(Completion cancelled);
    /// Only the first cause counts. Returns whether a callback will hear of this one.
    bool cancel(const Error& why) noexcept;

    const std::uint32_t method;
    Buffer request;

private:
    std::shared_ptr<Callee> callee_; ///< Null once the call is answered.
    std::uint16_t id_;
    std::uint64_t deadline_ns_ = no_deadline;
    Error cancellation_;
    NoticePtr on_cancel_;
};

} // namespace uvrdma::detail
