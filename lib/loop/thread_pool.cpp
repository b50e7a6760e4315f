#include "loop/thread_pool.hpp"

#include "base/forks.hpp"

#include <cstdlib>

namespace uvrdma::detail {
namespace {

/// It was last reset in the process that has the pool's threads.
ForkDetector& pool_forks() {
    static ForkDetector forks;
    return forks;
}

/// At exit, libuv 1.44 joins its pool's threads, and crashes in a child, which lacks them. Any job starts new ones.
void replace_inherited_threads() {
    static uv_loop_t loop;
    static uv_work_t job;
    if (!pool_forks().has_forked() || uv_loop_init(&loop) != 0) return;
    const uv_work_cb do_nothing = [](uv_work_t*) {};
    uv_queue_work(&loop, &job, do_nothing, nullptr);
}

void note_use_of_thread_pool() {
    pool_forks().reset();
    [[maybe_unused]] static const int once = std::atexit(replace_inherited_threads);
}

} // namespace

void run_in_pool(Loop& loop, Callback<void()> blocking, Callback<void()> done) {
    struct Job {
        uv_work_t request;
        Loop::Hold hold;
        Callback<void()> blocking;
        Callback<void()> done;
    };
    if (loop.is_closed_by_host()) throw closed_by_host_error();
    auto* job = new Job{{}, Loop::Hold(loop), std::move(blocking), std::move(done)};
    job->request.data = job;
    const auto on_pool_thread = [](uv_work_t* request) { static_cast<Job*>(request->data)->blocking(); };
    const auto on_loop_thread = [](uv_work_t* request, int /*status*/) {
        const std::unique_ptr<Job> finished(static_cast<Job*>(request->data));
        Loop& its_loop = finished->hold.loop();
        if (its_loop.is_closed_by_host()) {
            failure_of(finished->done); // with no tasks behind it, which would call the user
        } else {
            its_loop.dispatch(finished->done);
        }
    };
    note_use_of_thread_pool();
    uv_queue_work(loop.uv(), &job->request, on_pool_thread, on_loop_thread);
}

} // namespace uvrdma::detail
