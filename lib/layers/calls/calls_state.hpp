#pragma once

#include "layers/calls/caller.hpp"
#include "layers/calls/served_call.hpp"

#include <uvrdma/timer.hpp>

namespace uvrdma::detail {

/// What lies behind Calls: it gives each message to the caller or the callee, and runs the callbacks that they queue.
/// Like all of this folder, it uses the library only through the public API.
class CallsState final : public Line, public std::enable_shared_from_this<CallsState> {
public:
    CallsState(const Endpoint& endpoint, const CallLimits& limits) : Line(endpoint, limits) {}

    /// Takes over the endpoint's callbacks.
    void start();
    void serve(Callee::Handler handler);
    std::uint64_t call(std::uint32_t method, Payload& request, Notice::Call& done, CallOptions& options);
    void cancel(std::uint64_t serial) noexcept { caller_.cancel(serial); }
    void close();
    void on_close(Completion closed);

    void wait_for_room() noexcept override;
    void wake_by(std::uint64_t deadline_ns) noexcept override;
    void tell_soon(NoticePtr notice, const Error& error) noexcept override;

private:
    class MessageHook;
    class EndHook;

    enum class Stage : std::uint8_t {
        running,
        ended,     ///< The endpoint has closed, and each of its calls of `on_close` runs one of our callbacks.
        abandoned, ///< The session is gone, so callbacks are dropped.
    };

    void on_message(Buffer message);
    void start_timer_for(std::uint64_t deadline_ns) noexcept;
    void release_loop_if_idle() noexcept;
    void on_timer(const Error& error);
    void tell_next();
    void hook_end() noexcept;
    void on_end(const Error& error);
    void end_all_calls(const Error& why) noexcept;
    void drop_callbacks() noexcept;

    Caller caller_{*this};
    Callee callee_{*this};
    Fifo<Notice> notices_;
    Completion on_close_;
    SessionTimer timer_;
    std::optional<std::uint64_t> timer_deadline_ns_; ///< Empty while no timer runs.
    std::uint64_t timer_count_ = 0;                  ///< Tells the current timer from those that it has replaced.
    Stage stage_ = Stage::running;
    bool is_timer_referenced_ = false;
    bool is_recv_hooked_ = false;
    bool is_end_hooked_ = false;
    bool is_end_heard_ = false; ///< By a callback, or else by the log.
    bool waits_for_room_ = false;
};

} // namespace uvrdma::detail
