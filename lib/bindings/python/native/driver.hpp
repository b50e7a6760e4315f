#pragma once

#include "alarm.hpp"
#include "gil.hpp"
#include "pending.hpp"

#include <uvrdma/session.hpp>

#include <deque>
#include <optional>
#include <thread>
#include <unordered_set>

namespace uvrdma::python {

/// Runs a session on a private libuv loop, whose descriptor an asyncio loop watches.
///
/// No Python code ever runs inside the library: its callbacks only mark a `Pending` as finished, and the driver
/// delivers that once libuv has returned. So no KeyboardInterrupt, garbage collection or switch of threads meets the
/// library halfway. The GIL alone guards this state, and tasks resume through asyncio's scheduler.
class Driver : public std::enable_shared_from_this<Driver> {
public:
    /// Brackets each call from Python. It checks the process, the thread and the running loop, and at its end plans
    /// the next run.
    class Entry {
    public:
        /// For the path of each message. Asking for the running loop can cost a system call.
        struct WithoutLoopCheck {};

        explicit Entry(Driver& driver);
        Entry(Driver& driver, WithoutLoopCheck);
        Entry(const Entry&) = delete;
        Entry& operator=(const Entry&) = delete;
        ~Entry() { driver_.plan_next_run(); }

    private:
        Driver& driver_;
    };

    /// Runs the library without the GIL, until a callback or another thread has something for Python.
    class Unattended {
    public:
        /// It needs `can_be_unattended`.
        explicit Unattended(Driver& driver);
        Unattended(const Unattended&) = delete;
        Unattended& operator=(const Unattended&) = delete;
        ~Unattended();

        /// How many of `timeout_ms` may pass before the next `poll`, unless `descriptor` becomes readable.
        int may_sleep_for(int timeout_ms) const;
        void poll(bool is_activity) const;

    private:
        Driver& driver_;
        std::optional<UnlockedStay> stay_;
    };

    static std::shared_ptr<Driver> start(const py::object& asyncio_loop, SessionOptions options);
    Driver();
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    ~Driver();

    /// For a new child. If it kept the sockets, they would hide its parent's death from peers, and keep ports taken.
    static void destroy_inherited();
    /// Bans stays without the GIL, and waits for up to `patience` until those under way have ended.
    static void recall_threads(std::chrono::steady_clock::duration patience);
    /// Whether this is a forked child's copy, which must not touch what it shares with the parent.
    bool is_inherited() const;

    bool is_on_thread() const { return thread_ == std::this_thread::get_id(); }
    /// Whether the library's session is gone, so that no callback will come.
    bool is_stopped() const { return !session_; }
    /// What asyncio watches.
    int descriptor() const { return uv_backend_fd(&uv_loop_); }
    bool can_be_unattended() const;
    bool is_own_loop_running() const;
    /// Throws if another event loop is running, whose tasks nobody would wake.
    void require_own_loop() const;
    /// Throws `Errc::closed` once it is stopped.
    Session& session();
    /// The session's `on_log`. It must not be stopped.
    void on_log(Callback<void(std::string_view)> write_line);
    /// Whether the library's lines about the end of the session went nowhere, because that came on another thread.
    bool has_lost_last_lines() const { return is_stopped() && has_log_writer_; }

    // Each of these four throws `Errc::closed` once it is stopped.
    PendingPtr add();
    PendingPtr add_future();
    /// When this future is given up, `on_unwanted` runs at once, and a loan that its owner can change then ends.
    PendingPtr add_watched_future();
    PendingPtr add_callback(py::object callback);

    // These three run no Python code, and serve on any thread and in the library's callbacks.
    /// Queues `pending` for delivery. Only the first call counts.
    void finish(const PendingPtr& pending, const Error& error = {});
    /// Queues a call of the callback of `subscription`, which itself stays.
    void notify(const PendingPtr& subscription, Callback<py::object()> make_argument);
    /// Runs `action` on the loop's thread, unless the asyncio loop closes first. The tasks that earlier deliveries wake
    /// take a step before it.
    void defer(Callback<void()> action);

    /// Runs `action` now if this is the loop's thread, and defers it otherwise. A stopped driver drops it.
    void run_on_thread(Callback<void()> action);
    /// Lets go of `pending` now, and tells nobody.
    void discard(const PendingPtr& pending);

    /// Lets the library read its input and send its output, unless it has just done so. Tasks that compute for long
    /// keep it from that. It runs no Python code, and does nothing on another thread or in a forked child.
    void catch_up();
    /// What asyncio calls when the descriptor is readable.
    void run();
    /// Destroys the session, releases all memory, and fails what is awaited. libuv's loop ends once it is empty.
    void abort();
    /// Ends everything and tells no task, for when the asyncio loop has gone. It waits for iWARP's handshakes.
    void destroy() noexcept;
    /// Shows the garbage collector the objects that this holds.
    int traverse(visitproc visit, void* arg) const;

private:
    PendingPtr keep(const PendingPtr& pending);
    void give_up(const PendingPtr& pending);
    void poll_library();
    void spin();
    void deliver_finished();
    Pending take(const PendingPtr& pending);
    bool has_work_for_library() const { return uv_backend_timeout(&uv_loop_) == 0; }
    bool is_spinning() const { return session_ && busy_poll_ns_ != 0 && uv_hrtime() < spin_until_ns_; }
    void prolong_spinning();
    void plan_next_run() noexcept;
    void end_session() noexcept;
    void leave_asyncio_if_done();
    void leave_to_parent() noexcept;

    uv_loop_t uv_loop_{};
    Alarm alarm_;
    std::unique_ptr<Session> session_;
    py::object asyncio_loop_;
    std::unordered_set<PendingPtr> undelivered_;
    std::deque<PendingPtr> finished_;
    std::thread::id thread_ = std::this_thread::get_id();
    pid_t process_;
    std::uint64_t busy_poll_ns_ = 0;
    std::uint64_t spin_until_ns_ = 0;
    std::uint64_t caught_up_ns_ = 0;
    bool plans_to_spin_ = false; ///< Otherwise a run means activity.
    bool is_polling_ = false;    ///< Each poll is followed by `plan_next_run`, so `finish` need not ring.
    bool has_log_writer_ = false;
    bool is_destroyed_ = false;
};

using DriverPtr = std::shared_ptr<Driver>;

/// What is under way fails with this when its session is aborted.
Error session_aborted();

} // namespace uvrdma::python
