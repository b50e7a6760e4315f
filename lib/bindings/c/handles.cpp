#include "bindings/c/handles.hpp"

namespace uvrdma::c {

void Handle::release() {
    if (owner) std::exchange(owner, nullptr)->handles.erase(this);
}

void ClosingHandle::close(Completion closed) noexcept {
    if (std::exchange(is_closing_, true)) return;
    on_closed_ = std::move(closed);
    status_of_call([this] {
        watch_for_end();
        start_closing();
    });
}

void ClosingHandle::close_without_status(Completion closed) noexcept {
    tells_status_at_close_ = false;
    close(std::move(closed));
}

void ClosingHandle::on_close(Completion ended) {
    watch_for_end();
    on_ended_ = std::move(ended);
}

void ClosingHandle::watch_for_end() {
    set_end_callback([this](const Error& error) { handle_end(error); });
}

void ClosingHandle::resume_end() {
    if (std::exchange(is_end_delayed_, false)) watch_for_end();
}

// A close that one of these callbacks starts brings the end here once more.
void ClosingHandle::handle_end(const Error& error) {
    is_end_delayed_ = must_delay(error);
    if (is_end_delayed_) return;
    const auto held = hold(this);
    const bool is_last = is_closing_;
    if (on_ended_ || (on_closed_ && tells_status_at_close_)) is_end_heard_ = true;
    if (!is_last && tell_receiver(error)) is_end_heard_ = true;
    if (!is_end_heard_) log_unheard_end();
    if (on_ended_ && !is_released()) std::exchange(on_ended_, {})(error);
    if (!is_last) return;
    if (on_closed_ && !is_released()) on_closed_(error);
    release();
}

} // namespace uvrdma::c

uvrdma_session_t* uvrdma_session_s::open(uv_loop_t* loop, const uvrdma::SessionOptions& options) {
    const auto handle = std::make_shared<uvrdma_session_t>();
    handle->session = std::make_unique<uvrdma::Session>(loop, options);
    handle->self = handle;
    return handle.get();
}

void uvrdma_session_s::destroy() noexcept {
    const auto held = std::move(self);
    session.reset();
    while (!handles.empty()) handles.begin()->second->release();
}
