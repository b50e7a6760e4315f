// The library's threads, and a process that may start none.

#include "connecting/thread_ban.hpp"
#include "loop/thread_pool.hpp"
#include "support/own_process.hpp"
#include "support/process.hpp"
#include "support/rig.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

using namespace test;

namespace {

/// Its jobs stand for an iWARP adapter's blocking calls. They do not return until `release`.
struct PoolRig : Rig {
    PoolRig() { await_end_of_threads(); }
    ~PoolRig() {
        release();
        run_until([this] { return finished == added; });
        pool_loop->stop();
    }

    void add_jobs(int count) {
        const auto block = [this] {
            ++started;
            is_held.wait(true);
        };
        for (int index = 0; index < count; ++index) {
            detail::run_in_pool(*pool_loop, block, [this] { ++finished; });
            ++added;
        }
    }

    void release() {
        is_held = false;
        is_held.notify_all();
    }

    void await_end_of_threads() {
        poll_until([] { return status_of("Threads") == 1; });
    }

    std::shared_ptr<detail::Loop> pool_loop = std::make_shared<detail::Loop>(&loop, 0us);
    std::atomic<bool> is_held = true;
    std::atomic<int> started = 0;
    int added = 0;
    int finished = 0;
};

bool blocks_signal(int number) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    return sigismember(&blocked, number) == 1;
}

} // namespace

TEST_CASE("a process at its limit of threads is told so for a name, and still connects to a number") {
    if (!in_own_process()) return;
    Rig rig;
    const Listener listener = rig.listen();
    const std::string by_name = "localhost:" + std::to_string(listener.port());
    // The limit does not bind root. The root of a user namespace has no other user to become, but is bound.
    constexpr uid_t nobody = 65534;
    std::ignore = setuid(nobody);
    rlimit usual{};
    getrlimit(RLIMIT_NPROC, &usual);
    const rlimit none{0, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_NPROC, &none) == 0);
    check_error(rig.dial(by_name).error, std::errc::resource_unavailable_try_again, {"cannot start a thread"});
    rig.check_works(rig.connect(listener));

    REQUIRE(setrlimit(RLIMIT_NPROC, &usual) == 0);
    rig.check_works(rig.connect(by_name));
}

// A sanitizer ends the process when it cannot map memory for itself.
#ifndef TEST_HAS_SANITIZER
TEST_CASE("a lookup with barely enough address space for its thread fails for a local cause, and never crashes") {
    if (!in_own_process()) return; // the C library must not have looked anything up
    pthread_attr_t defaults;
    REQUIRE(pthread_getattr_default_np(&defaults) == 0);
    std::size_t stack_size = 0;
    pthread_attr_getstacksize(&defaults, &stack_size);
    pthread_attr_destroy(&defaults);
    for (std::size_t spare = stack_size; spare < stack_size + 256 * KiB; spare += 4 * KiB) {
        const auto dial_with_little_room = [&] {
            Rig rig;
            const rlim_t size = status_of("VmSize") * KiB + spare;
            const rlimit limit{size, size};
            if (setrlimit(RLIMIT_AS, &limit) != 0) std::abort();
            const Error error = rig.dial("localhost:1").error;
            const bool is_local =
                error == std::errc::not_enough_memory || error == std::errc::resource_unavailable_try_again;
            if (!is_local && error != std::errc::connection_refused) std::abort();
        };
        CHECK_MESSAGE(signal_that_ends(dial_with_little_room) == 0, spare);
    }
}
#endif

TEST_CASE_FIXTURE(PoolRig, "without a thread, a blocking call is refused and leaves nothing in the loop") {
    std::optional<ThreadBan> ban(std::in_place);
    check_error(thrown_by([&] { add_jobs(1); }), std::errc::resource_unavailable_try_again, {"cannot start a thread"});
    CHECK(uv_run(&loop, UV_RUN_NOWAIT) == 0);
    CHECK_FALSE(blocks_signal(SIGINT));

    ban.reset();
    add_jobs(1);
    release();
    run_until([&] { return finished == 1; });
}

TEST_CASE_FIXTURE(PoolRig, "blocking calls share the one thread that could start, and a lookup does not wait for it") {
    add_jobs(1);
    const ThreadBan ban;
    add_jobs(9);
    check_error(dial("localhost:1").error, std::errc::resource_unavailable_try_again, {"cannot start a thread"});
    release();
    run_until([&] { return finished == 10; });
}

TEST_CASE_FIXTURE(PoolRig, "thousands of blocking calls wait their turn, hold up no lookup, and leave no thread") {
    add_jobs(2000);
    poll_until([&] { return started >= 64; });
    check_works(connect("localhost:" + std::to_string(listen().port())));
    CHECK(started == 64);
    release();
    run_until([&] { return finished == 2000; });
    await_end_of_threads();
}

TEST_CASE_FIXTURE(PoolRig, "a blocking call keeps the loop alive until it returns") {
    pool_loop->prepare_scheduling();
    add_jobs(1);
    SUBCASE("in the usual course") {}
    SUBCASE("after the host has closed every handle") {
        const auto close_handle = [](uv_handle_t* handle, void* /*argument*/) {
            if (uv_is_closing(handle) == 0) uv_close(handle, nullptr);
        };
        uv_walk(&loop, close_handle, nullptr);
        check_error(thrown_by([&] { add_jobs(1); }), Errc::closed);
    }
    CHECK(uv_run(&loop, UV_RUN_NOWAIT) != 0);
    CHECK(uv_loop_close(&loop) == UV_EBUSY);
    CHECK(finished == 0);
    release();
    CHECK(uv_run(&loop, UV_RUN_DEFAULT) == 0);
    CHECK(finished == 1);
}

TEST_CASE_FIXTURE(PoolRig, "a forked child can make a blocking call although its parent's threads are all busy") {
    add_jobs(100);
    poll_until([&] { return started == 64; });
    CHECK(signal_that_ends([] {
              alarm(60);
              PoolRig own;
              own.add_jobs(1);
              own.release();
              uv_run(&own.loop, UV_RUN_DEFAULT);
              if (own.finished != 1) std::abort();
          }) == 0);
}

TEST_CASE_FIXTURE(Rig, "the library's threads take no signal, and the thread that starts them still does") {
    std::atomic<int> blocked_count = -1;
    detail::start_thread("for a test", [&] {
        blocked_count = static_cast<int>(std::ranges::count_if(std::array{SIGINT, SIGALRM, SIGCHLD}, blocks_signal));
    });
    poll_until([&] { return blocked_count >= 0; });
    CHECK(blocked_count == 3);
    CHECK_FALSE(blocks_signal(SIGINT));
}

TEST_CASE_FIXTURE(Rig, "the tool says that it cannot start a thread") {
    // The limit of the stack is also the size of each thread's stack, and this one fits no address space.
    Child tool({"prlimit", "--stack=" + std::to_string(std::uint64_t{1} << 60) + ":", built("sample_app/tool/uvrdma"),
                "cat", listen().address()});
    CHECK(await(tool) == 1);
    CHECK_MESSAGE(contains(tool.output(), "cannot start a thread for standard input"), tool.output());
}
