#include "layers/calls/served_call.hpp"

#include "base/time.hpp"

#include <uv.h>

namespace uvrdma::detail {

Call ServedCall::make(std::shared_ptr<Callee> callee, const Trailer& trailer, Buffer& body, ServedCall*& unanswered) {
    auto call = std::allocate_shared<ServedCall>(PoolAllocator<ServedCall>(), std::move(callee), trailer, body);
    unanswered = call.get();
    return Call(std::move(call));
}

ServedCall::ServedCall(std::shared_ptr<Callee> callee, const Trailer& trailer, Buffer& body)
    : method(trailer.number), request(std::move(body)), callee_(std::move(callee)), id_(trailer.id) {
    if (trailer.time_ms == Trailer::no_timeout) return;
    deadline_ns_ = deadline_after(uv_hrtime(), std::chrono::milliseconds(trailer.time_ms));
}

ServedCall::~ServedCall() {
    if (callee_) fail(std::errc::io_error, "it has dropped the call without an answer");
}

std::optional<std::chrono::milliseconds> ServedCall::time_left() const {
    if (deadline_ns_ == no_deadline) return std::nullopt;
    return whole_time_until(deadline_ns_, uv_hrtime());
}

// In these three, a former `on_cancel_` is destroyed last, because it may hold the last handle of this call.

void ServedCall::reply(Payload& body) {
    if (is_cancelled()) {
        fail(std::errc::operation_canceled, {}); // the caller would only drop the bytes
        return;
    }
    const NoticePtr unneeded = std::move(on_cancel_);
    if (const auto callee = std::move(callee_)) callee->reply(id_, body);
}

void ServedCall::fail(std::errc cause, std::string_view why) {
    const NoticePtr unneeded = std::move(on_cancel_);
    if (const auto callee = std::move(callee_)) callee->fail(id_, cause, why);
}

void ServedCall::on_cancel(Completion cancelled) {
    if (!callee_) return;
    NoticePtr notice = cancelled ? std::make_unique<CompletionNotice>(std::move(cancelled)) : nullptr;
    if (is_cancelled()) {
        const auto callee = callee_;
        callee->line().tell_soon(std::move(notice), cancellation_);
    } else {
        on_cancel_.swap(notice);
    }
}

bool ServedCall::cancel(const Error& why) noexcept {
    if (is_cancelled()) return false;
    cancellation_ = why;
    const bool is_heard = on_cancel_ != nullptr;
    callee_->line().tell_soon(std::move(on_cancel_), why);
    return is_heard;
}

} // namespace uvrdma::detail
