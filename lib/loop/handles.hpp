#pragma once

#include "loop/loop.hpp"

namespace uvrdma::detail {

/// Whether libuv has finished closing `handle`, and will not touch its memory again.
bool has_closed(const uv_handle_t* handle);

/// Owns a libuv handle. Its memory and handler live on until libuv's close callback, so a handler may destroy
/// its own handle. It starts unreferenced, because the `Loop` decides when `uv_run` may return.
///
/// The loop's owner may walk its handles and close them. So `data` stays null, which tells luv that the handle is not
/// its own, and a handle that is not open does nothing, without touching the loop.
template <class UvHandle, class... Arguments> class Handle {
public:
    using Handler = Callback<void(Arguments...)>;

    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;

    bool is_open() const { return box_->type != UV_UNKNOWN_HANDLE && uv_is_closing(base()) == 0; }
    void set_referenced(bool is_referenced) {
        if (!is_open()) return;
        if (is_referenced) {
            uv_ref(base());
        } else {
            uv_unref(base());
        }
    }

protected:
    Handle(Loop& loop, Handler handler) : box_(new Box(loop, std::move(handler))) {}

    ~Handle() {
        if (is_open()) {
            uv_close(base(), delete_box);
        } else if (box_->type == UV_UNKNOWN_HANDLE || has_closed(base())) {
            delete box_;
        } else {
            box_->hosts_close_callback = std::exchange(box_->close_cb, delete_box);
        }
    }

    /// Returns the status of `initialize`, which is libuv's function for this kind of handle.
    template <class Initialize, class... Extra> int open(Initialize initialize, Extra... extra) {
        const Loop& loop = box_->hold.loop();
        if (loop.is_closed_by_host()) return 0;
        const int status = initialize(loop.uv(), get(), extra...);
        if (status == 0) uv_unref(base());
        return status;
    }

    UvHandle* get() const { return box_; }
    uv_handle_t* base() const { return reinterpret_cast<uv_handle_t*>(get()); }

    static void dispatch(UvHandle* handle, Arguments... arguments) {
        loop_of(handle).dispatch([&] { handler_of(handle)(arguments...); });
    }

    static Handler& handler_of(UvHandle* handle) { return static_cast<Box*>(handle)->handler; }
    static Loop& loop_of(UvHandle* handle) { return static_cast<Box*>(handle)->hold.loop(); }

private:
    struct Box : UvHandle {
        Box(Loop& its_loop, Handler its_handler)
            : UvHandle{}, hold(its_loop, reinterpret_cast<uv_handle_t*>(static_cast<UvHandle*>(this))),
              handler(std::move(its_handler)) {}

        Loop::Hold hold;
        Handler handler;
        uv_close_cb hosts_close_callback = nullptr;
    };

    static void delete_box(uv_handle_t* handle) {
        const std::unique_ptr<Box> box(static_cast<Box*>(reinterpret_cast<UvHandle*>(handle)));
        if (box->hosts_close_callback) box->hosts_close_callback(handle);
    }

    Box* box_;
};

class Idle : public Handle<uv_idle_t> {
public:
    Idle(Loop& loop, Handler handler);
    void start();
    void stop();
};

/// Stands for the whole session on its loop. It is always active, so it can keep `uv_run` from returning, and it runs
/// in the first turn after a fork, although nothing else of the session may be due.
class Anchor : public Handle<uv_prepare_t> {
public:
    explicit Anchor(Loop& loop);
};

struct TimerHandle : uv_timer_t {
    /// `uv_is_active` cannot tell: from libuv 1.48 on, all due timers become inactive before the first of them runs.
    bool is_running;
};

class Timer : public Handle<TimerHandle> {
public:
    Timer(Loop& loop, Handler handler);
    /// Fires once, after `delay`. A handler that runs out of memory is called again a little later.
    void start(std::chrono::milliseconds delay);
    void stop();
    /// Whether the handler is still to be called.
    bool is_running() const { return get()->is_running; }

private:
    static void arm(TimerHandle* timer, std::uint64_t delay_ms);
    static void dispatch_or_retry(uv_timer_t* due);
};

/// Wakes the loop from any thread.
class Waker : public Handle<uv_async_t> {
public:
    Waker(Loop& loop, Handler handler);
    void wake();
};

/// Watches a descriptor, which must outlive it, and makes it non-blocking. The handler gets a status and events.
class Watcher : public Handle<uv_poll_t, int, int> {
public:
    Watcher(Loop& loop, uv_os_sock_t descriptor, Handler handler);
    /// `events` are UV_READABLE and UV_WRITABLE, or 0.
    void watch(int events);
    /// Has the system look at the descriptor afresh. It also undoes libuv's stop at an error.
    void restart();

private:
    int events_ = 0;
};

/// Reports when an entry of a folder comes or goes. The handler gets its name, the events and a status.
class FolderWatcher : public Handle<uv_fs_event_t, const char*, int, int> {
public:
    FolderWatcher(Loop& loop, Handler handler);
    /// Starts watching, unless it has already. Nothing is reported while the system has no watch to spare.
    void watch(const char* folder);
};

} // namespace uvrdma::detail
