#include "alarm.hpp"

#include "gil.hpp"

#include <uvrdma/error.hpp>

#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace uvrdma::python {
namespace {

Error cannot_open(int number) {
    const std::error_code code(number, std::generic_category());
    return {code, "a session cannot open its descriptors: " + code.message()};
}

} // namespace

void Alarm::open(uv_loop_t& loop) {
    loop_ = &loop;
    watch(event_, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), [](uv_poll_t*, int, int) { UnlockedStay::end(); });
    watch(timer_, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), [](uv_poll_t* watcher, int, int) {
        Alarm& alarm = *static_cast<Alarm*>(watcher->data);
        std::uint64_t expirations = 0;
        if (::read(alarm.timer_.descriptor, &expirations, sizeof expirations) > 0) alarm.deadline_ms_.reset();
    });
}

void Alarm::watch(Source& source, int descriptor, uv_poll_cb on_ready) {
    if (descriptor < 0) throw cannot_open(errno);
    if (const int status = uv_poll_init(loop_, &source.watcher, descriptor)) {
        ::close(descriptor);
        throw cannot_open(-status);
    }
    source.descriptor = descriptor;
    source.watcher.data = this;
    uv_poll_start(&source.watcher, UV_READABLE, on_ready);
}

void Alarm::close() noexcept {
    for (Source* source : {&event_, &timer_}) {
        if (source->descriptor < 0) continue;
        uv_close(reinterpret_cast<uv_handle_t*>(&source->watcher), nullptr);
        ::close(std::exchange(source->descriptor, -1));
    }
}

void Alarm::let_loop_end() noexcept {
    for (Source* source : {&event_, &timer_}) uv_unref(reinterpret_cast<uv_handle_t*>(&source->watcher));
}

void Alarm::ring() noexcept {
    if (!std::exchange(is_ringing_, true)) eventfd_write(event_.descriptor, 1);
}

void Alarm::silence() noexcept {
    eventfd_t count = 0;
    if (std::exchange(is_ringing_, false)) eventfd_read(event_.descriptor, &count);
}

void Alarm::ring_after(int timeout_ms) noexcept {
    if (timeout_ms < 0) return;
    const std::uint64_t deadline_ms = uv_now(loop_) + static_cast<std::uint64_t>(timeout_ms);
    if (deadline_ms_ && *deadline_ms_ <= deadline_ms) return;
    deadline_ms_ = deadline_ms;

    uv_update_time(loop_); // it has stood still since the loop last ran
    const std::uint64_t now_ms = uv_now(loop_);
    const auto delay_ms = static_cast<long>(deadline_ms > now_ms ? deadline_ms - now_ms : 1);
    const itimerspec time{.it_interval = {}, .it_value = {delay_ms / 1000, delay_ms % 1000 * 1'000'000}};
    timerfd_settime(timer_.descriptor, 0, &time, nullptr);
}

} // namespace uvrdma::python
