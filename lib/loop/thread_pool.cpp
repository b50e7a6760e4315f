#include "loop/thread_pool.hpp"

#include "base/forks.hpp"
#include "loop/system_errors.hpp"

#include <csignal>
#include <list>
#include <system_error>
#include <thread>

namespace uvrdma::detail {
namespace {

#ifndef _WIN32
/// Keeps signals from this thread, and for good from those that it starts meanwhile. Signals are meant for the
/// program's threads, and an interrupted rdma_connect or rdma_accept fails and cannot be repeated.
class SignalBlock {
public:
    SignalBlock() {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before_);
    }
    SignalBlock(const SignalBlock&) = delete;
    SignalBlock& operator=(const SignalBlock&) = delete;
    ~SignalBlock() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};
#endif

/// To its loop it is a request, which a host cannot close. libuv has no call to make one, so it does what libuv's pool
/// does: it counts itself among the requests, and wakes the loop through a handle that `uv_walk` passes over.
class PoolJob : uv_async_t {
public:
    PoolJob(Loop& its_loop, Callback<void()> blocking, Callback<void()> done)
        : uv_async_t{}, hold_(its_loop), blocking_(std::move(blocking)), done_(std::move(done)) {}

    /// From then on it deletes itself.
    void join_loop() {
        if (const int status = uv_async_init(hold_.loop().uv(), this, on_woken)) {
            throw libuv_error(status, "uv_async_init");
        }
        flags |= internal_flag;
        ++loop->active_reqs.count;
    }

    void run() { blocking_(); }
    /// It needs `fork_mutex`: libuv 1.44 spins for ever on a handle that was forked in mid-wake.
    void wake_loop() { uv_async_send(this); }

private:
    // This is libuv's UV_HANDLE_INTERNAL, which has this value on every system.
    static constexpr unsigned internal_flag = 0x10;

    static void on_woken(uv_async_t* handle) {
        std::unique_lock lock(fork_mutex()); // it makes what the thread wrote visible here
        lock.unlock();
        auto* job = static_cast<PoolJob*>(handle);
        job->leave_loop();
        job->call_done();
    }

    void leave_loop() {
        --loop->active_reqs.count;
        flags &= ~internal_flag;
        uv_close(reinterpret_cast<uv_handle_t*>(static_cast<uv_async_t*>(this)),
                 [](uv_handle_t* closed) { delete static_cast<PoolJob*>(reinterpret_cast<uv_async_t*>(closed)); });
    }

    void call_done() {
        if (hold_.loop().is_closed_by_host()) {
            failure_of(done_); // with no tasks behind it, which would call the user
        } else {
            hold_.loop().dispatch(done_);
        }
    }

    Loop::Hold hold_;
    Callback<void()> blocking_;
    Callback<void()> done_;
};

/// Each thread ends when no job is waiting. `fork_mutex` guards all of this.
class ThreadPool {
public:
    static ThreadPool& of_process() {
        static auto* const pool = new ThreadPool; // never destroyed, because a thread may outlast `main`
        if (pool->forks_.has_forked()) pool->forget_parents_work();
        return *pool;
    }

    /// Takes the job unless it throws.
    void add(std::unique_ptr<PoolJob>& job) {
        std::list<PoolJob*> entry(1);
        if (thread_count_ < max_threads) add_thread();
        job->join_loop();
        entry.front() = job.release();
        waiting_.splice(waiting_.end(), entry);
    }

private:
    static constexpr int max_threads = 64;

    void forget_parents_work() {
        waiting_.clear();
        thread_count_ = 0;
        forks_.reset();
    }

    void add_thread() try {
        start_thread("for the handshake", [this] { run_waiting_jobs(); });
        ++thread_count_;
    } catch (const Error&) {
        if (thread_count_ == 0) throw; // otherwise the job waits for one of those
    }

    void run_waiting_jobs() {
        std::unique_lock lock(fork_mutex());
        while (!waiting_.empty()) {
            PoolJob* job = waiting_.front();
            waiting_.pop_front();
            lock.unlock();
            job->run();
            lock.lock();
            job->wake_loop();
        }
        --thread_count_;
    }

    std::list<PoolJob*> waiting_;
    int thread_count_ = 0;
    ForkDetector forks_;
};

} // namespace

void start_thread(std::string_view purpose, Callback<void()> job) try {
#ifndef _WIN32
    const SignalBlock inherited_by_thread;
#endif
    std::thread(std::move(job)).detach();
} catch (const std::system_error&) {
    throw Error(std::errc::resource_unavailable_try_again,
                "this process cannot start a thread " + std::string(purpose));
}

void run_in_pool(Loop& loop, Callback<void()> blocking, Callback<void()> done) {
    if (loop.is_closed_by_host()) throw closed_by_host_error();
    auto job = std::make_unique<PoolJob>(loop, std::move(blocking), std::move(done));
    const std::lock_guard lock(fork_mutex());
    ThreadPool::of_process().add(job);
}

} // namespace uvrdma::detail
