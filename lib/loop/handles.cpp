#include "loop/handles.hpp"

#include "loop/standard_descriptors.hpp"
#include "loop/system_errors.hpp"

#include <algorithm>
#include <bit>

namespace uvrdma::detail {
namespace {

constexpr std::uint64_t retry_delay_ms = 10;

/// libuv aborts if its table of descriptors cannot grow. This throws `std::bad_alloc` in that case.
void check_room_to_watch([[maybe_unused]] const uv_loop_t& loop, [[maybe_unused]] uv_os_sock_t descriptor) {
#ifndef _WIN32
    const auto number = static_cast<std::size_t>(descriptor);
    if (number < loop.nwatchers) return;
    // libuv keeps two entries beyond the descriptors, and rounds up to a power of two.
    const std::size_t table_size = std::bit_ceil(number + 3) * sizeof(void*);
    // The trial asks for more than the table, to cover what is allocated before the first `watch`.
    constexpr std::size_t margin = 4096;
    ::operator delete(::operator new(2 * table_size + margin));
#endif
}

} // namespace

// libuv has no call for this. The flag is its UV_HANDLE_CLOSED, which has this value on every system.
bool has_closed(const uv_handle_t* handle) {
    constexpr unsigned closed_flag = 2;
    return (handle->flags & closed_flag) != 0;
}

Idle::Idle(Loop& loop, Handler handler) : Handle(loop, std::move(handler)) {
    open(uv_idle_init);
}

void Idle::start() {
    if (is_open()) uv_idle_start(get(), dispatch);
}

void Idle::stop() {
    uv_idle_stop(get());
}

Anchor::Anchor(Loop& loop) : Handle(loop, [] {}) {
    open(uv_prepare_init);
    uv_prepare_start(get(), [](uv_prepare_t* handle) {
        if (!loop_of(handle).has_run_since_fork()) dispatch(handle);
    });
}

Timer::Timer(Loop& loop, Handler handler) : Handle(loop, std::move(handler)) {
    open(uv_timer_init);
}

void Timer::start(std::chrono::milliseconds delay) {
    if (!is_open()) return;
    // The loop's time stands still during a slow callback, which would shorten the delay.
    uv_update_time(get()->loop);
    const auto delay_ms = static_cast<std::uint64_t>(std::max<std::int64_t>(delay.count(), 1));
    arm(get(), delay_ms);
}

void Timer::arm(TimerHandle* timer, std::uint64_t delay_ms) {
    timer->is_running = true;
    uv_timer_start(timer, dispatch_or_retry, delay_ms, 0);
}

void Timer::dispatch_or_retry(uv_timer_t* due) {
    auto* timer = static_cast<TimerHandle*>(due);
    timer->is_running = false;
    loop_of(timer).dispatch([timer] {
        try {
            handler_of(timer)();
        } catch (const std::bad_alloc&) {
            const bool is_destroyed = uv_is_closing(reinterpret_cast<uv_handle_t*>(timer)) != 0;
            if (!is_destroyed) arm(timer, retry_delay_ms);
        }
    });
}

void Timer::stop() {
    get()->is_running = false;
    uv_timer_stop(get());
}

Waker::Waker(Loop& loop, Handler handler) : Handle(loop, std::move(handler)) {
    if (const int status = open(uv_async_init, dispatch)) throw libuv_error(status, "uv_async_init");
}

void Waker::wake() {
    if (is_open()) uv_async_send(get());
}

Watcher::Watcher(Loop& loop, uv_os_sock_t descriptor, Handler handler) : Handle(loop, std::move(handler)) {
    const auto initialize = [descriptor](uv_loop_t* on_loop, uv_poll_t* watcher) {
        check_room_to_watch(*on_loop, descriptor);
        return uv_poll_init_socket(on_loop, watcher, descriptor);
    };
    if (const int status = open(initialize)) throw libuv_error(status, "uv_poll_init");
}

void Watcher::watch(int events) {
    if (events == events_ || !is_open()) return;
    events_ = events;
    if (events == 0) {
        uv_poll_stop(get());
    } else {
        uv_poll_start(get(), events, dispatch);
    }
}

void Watcher::restart() {
    const int events = events_;
    watch(0);
    watch(events);
}

FolderWatcher::FolderWatcher(Loop& loop, Handler handler) : Handle(loop, std::move(handler)) {
    open(uv_fs_event_init);
}

void FolderWatcher::watch(const char* folder) {
    if (!is_open()) return;
    const StandardDescriptorGuard guard;
    uv_fs_event_start(get(), dispatch, folder, 0);
}

} // namespace uvrdma::detail
