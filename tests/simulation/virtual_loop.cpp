#include "simulation/virtual_loop.hpp"

#include "simulation/heap.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace {

constexpr std::size_t max_handles = 256;

struct State {
    uv_loop_t loop{};
    std::uint64_t now = 0;
    std::uint64_t turns = 0;
    std::size_t open_handles = 0;
    std::vector<uv_idle_t*> idles;
    std::vector<uv_async_t*> woken;
    std::vector<uv_timer_t*> timers;
    std::vector<uv_handle_t*> closing;
    std::vector<uv_handle_t*> referenced; ///< The library references only a handle that is always active.

    // With room for all, no call allocates, and so none can fail.
    State() {
        idles.reserve(max_handles);
        woken.reserve(max_handles);
        timers.reserve(max_handles);
        closing.reserve(max_handles);
        referenced.reserve(max_handles);
    }
} state; // NOLINT(cert-err58-cpp, bugprone-throwing-static-initialization): a test may die of that

template <class Handle> int open_handle(Handle* handle, uv_handle_type type) {
    handle->loop = &state.loop;
    handle->type = type;
    ++state.open_handles;
    return 0;
}

template <class Handle> bool is_in(const std::vector<Handle*>& handles, const void* handle) {
    return std::find(handles.begin(), handles.end(), handle) != handles.end();
}

} // namespace

namespace test::virtual_loop {

uv_loop_t* get() {
    return &state.loop;
}

bool turn() {
    ++state.turns;
    bool has_work = !state.idles.empty() || !state.woken.empty() || !state.closing.empty();
    while (state.now > 0 && fire_next_timer(state.now - 1)) has_work = true;
    for (uv_idle_t* idle : std::vector(state.idles)) {
        const heap::Exposed exposed;
        if (is_in(state.idles, idle)) idle->idle_cb(idle);
    }
    while (!state.woken.empty()) {
        uv_async_t* async = state.woken.back();
        state.woken.pop_back();
        const heap::Exposed exposed;
        async->async_cb(async);
    }
    const std::vector closed(state.closing);
    state.closing.clear();
    for (uv_handle_t* handle : closed) {
        --state.open_handles;
        const heap::Exposed exposed;
        handle->close_cb(handle);
    }
    return has_work;
}

bool fire_next_timer(std::uint64_t latest) {
    if (state.timers.empty()) return false;
    uv_timer_t* timer = *std::min_element(state.timers.begin(), state.timers.end(),
                                          [](auto* one, auto* other) { return one->timeout < other->timeout; });
    if (timer->timeout > latest) return false;
    uv_timer_stop(timer);
    state.now = std::max(state.now, timer->timeout);
    const heap::Exposed exposed;
    timer->timer_cb(timer);
    return true;
}

void spend(std::uint64_t milliseconds) {
    state.now += milliseconds;
}

bool is_held() {
    return !state.referenced.empty();
}

std::uint64_t now() {
    return state.now;
}

std::uint64_t turns() {
    return state.turns;
}

std::size_t open_handles() {
    return state.open_handles;
}

} // namespace test::virtual_loop

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libuv leaves many of them unnamed
int uv_idle_init(uv_loop_t* /*loop*/, uv_idle_t* idle) {
    return open_handle(idle, UV_IDLE);
}

int uv_idle_start(uv_idle_t* idle, uv_idle_cb callback) {
    idle->idle_cb = callback;
    if (!is_in(state.idles, idle)) state.idles.push_back(idle);
    return 0;
}

int uv_idle_stop(uv_idle_t* idle) {
    std::erase(state.idles, idle);
    return 0;
}

// Nothing here forks.
int uv_prepare_init(uv_loop_t* /*loop*/, uv_prepare_t* prepare) {
    return open_handle(prepare, UV_PREPARE);
}

int uv_prepare_start(uv_prepare_t* /*prepare*/, uv_prepare_cb /*callback*/) {
    return 0;
}

int uv_backend_fd(const uv_loop_t* /*loop*/) {
    return -1;
}

int uv_async_init(uv_loop_t* /*loop*/, uv_async_t* async, uv_async_cb callback) {
    async->async_cb = callback;
    return open_handle(async, UV_ASYNC);
}

int uv_async_send(uv_async_t* async) {
    if (!is_in(state.woken, async)) state.woken.push_back(async);
    return 0;
}

// The machine has no interfaces, and nothing to watch.
int uv_interface_addresses(uv_interface_address_t** addresses, int* count) {
    *addresses = nullptr;
    *count = 0;
    return 0;
}

int uv_poll_init_socket(uv_loop_t* /*loop*/, uv_poll_t* /*poll*/, uv_os_sock_t /*socket*/) {
    return UV_ENOSYS;
}

int uv_timer_init(uv_loop_t* /*loop*/, uv_timer_t* timer) {
    return open_handle(timer, UV_TIMER);
}

int uv_timer_start(uv_timer_t* timer, uv_timer_cb callback, std::uint64_t delay, std::uint64_t /*repeat*/) {
    timer->timer_cb = callback;
    timer->timeout = state.now + delay;
    if (!is_in(state.timers, timer)) state.timers.push_back(timer);
    return 0;
}

int uv_timer_stop(uv_timer_t* timer) {
    std::erase(state.timers, timer);
    return 0;
}

int uv_is_closing(const uv_handle_t* handle) {
    return is_in(state.closing, handle) ? 1 : 0;
}

void uv_close(uv_handle_t* handle, uv_close_cb callback) {
    uv_idle_stop(reinterpret_cast<uv_idle_t*>(handle));
    uv_timer_stop(reinterpret_cast<uv_timer_t*>(handle));
    std::erase(state.woken, reinterpret_cast<uv_async_t*>(handle));
    uv_unref(handle);
    handle->close_cb = callback;
    state.closing.push_back(handle);
}

void uv_ref(uv_handle_t* handle) {
    if (!is_in(state.referenced, handle)) state.referenced.push_back(handle);
}

void uv_unref(uv_handle_t* handle) {
    std::erase(state.referenced, handle);
}

void uv_update_time(uv_loop_t* /*loop*/) {}

std::uint64_t uv_hrtime() {
    return state.now * 1'000'000;
}

std::uint64_t uv_now(const uv_loop_t* /*loop*/) {
    return state.now;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
