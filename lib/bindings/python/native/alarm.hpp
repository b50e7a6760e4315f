#pragma once

#include <uv.h>

#include <cstdint>
#include <optional>

namespace uvrdma::python {

/// Makes the descriptor of a libuv loop readable, now or when the loop's next timer is due.
///
/// asyncio's `call_soon` and `call_later` could do that too. But they are Python code, in which a KeyboardInterrupt
/// can lose the wake-up, and they belong to one thread.
class Alarm {
public:
    Alarm() = default;
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;

    /// Throws `Error` if it cannot. `close` must follow in either case.
    void open(uv_loop_t& loop);
    /// The loop must run once more before this object is destroyed.
    void close() noexcept;
    /// Until this is called, the alarm keeps the loop alive.
    void let_loop_end() noexcept;

    int never_writable_descriptor() const { return timer_.descriptor; }

    /// The loop's descriptor stays readable until `silence`. That also ends an `UnlockedStay` in the loop.
    void ring() noexcept;
    void silence() noexcept;
    /// Takes a result of `uv_backend_timeout`. An earlier time that is already set stays.
    void ring_after(int timeout_ms) noexcept;

private:
    struct Source {
        uv_poll_t watcher{};
        int descriptor = -1;
    };

    void watch(Source& source, int descriptor, uv_poll_cb on_ready);

    uv_loop_t* loop_ = nullptr;
    Source event_;
    Source timer_;
    std::optional<std::uint64_t> deadline_ms_;
    bool is_ringing_ = false;
};

} // namespace uvrdma::python
