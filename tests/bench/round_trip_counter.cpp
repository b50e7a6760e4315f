// Counts what one side of a verbs ping-pong does for each round trip. Any program can load it:
//
//   LD_PRELOAD=round_trip_counter.so PROGRAM...
//
// The count runs from one received message to a later one, so it holds no set-up. At exit, it is printed as a line
// of JSON. The kernel counts the system calls of all threads, which needs root and a mounted tracefs.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <fstream>
#include <infiniband/verbs.h>
#include <linux/perf_event.h>
#include <span>
#include <string>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

/// A shorter message, such as a grant of credit, is overhead and ends no round trip.
constexpr std::uint32_t payload_size = 64;
constexpr std::uint64_t round_trips_per_sample = 100;

[[noreturn]] void fail(const std::string& subject) {
    std::perror(("round_trip_counter: " + subject).c_str());
    std::_Exit(1);
}

/// Counts how often this process passes a tracepoint of the kernel.
class Tracepoint {
public:
    explicit Tracepoint(const std::string& name) {
        const std::string path = "/sys/kernel/tracing/events/" + name + "/id";
        perf_event_attr event{};
        event.size = sizeof event;
        event.type = PERF_TYPE_TRACEPOINT;
        event.inherit = 1;
        if (!(std::ifstream(path) >> event.config)) fail(path);
        descriptor_ = static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
        if (descriptor_ < 0) fail("perf_event_open");
    }

    /// Makes one system call.
    std::uint64_t count() const {
        std::uint64_t count = 0;
        if (read(descriptor_, &count, sizeof count) != sizeof count) fail("read");
        return count;
    }

private:
    int descriptor_ = -1;
};

struct Counts {
    std::uint64_t round_trips = 0;
    std::uint64_t completions = 0;
    std::uint64_t system_calls = 0;
    std::uint64_t epoll_waits = 0;
};

class Counter {
public:
    ~Counter() {
        if (last_.round_trips == first_.round_trips) return;
        const auto round_trips = static_cast<double>(last_.round_trips - first_.round_trips);
        const auto each = [&](std::uint64_t Counts::*field) {
            return static_cast<double>(last_.*field - first_.*field) / round_trips;
        };
        std::printf("\ncounted {\"completions\": %f, \"system_calls\": %f, \"epoll_waits\": %f}\n",
                    each(&Counts::completions), each(&Counts::system_calls), each(&Counts::epoll_waits));
    }

    void add(const ibv_wc& completion) {
        ++completions_;
        if (completion.status != IBV_WC_SUCCESS) return;
        if (completion.opcode != IBV_WC_RECV || completion.byte_len < payload_size) return;
        ++round_trips_;
        if (round_trips_ % round_trips_per_sample == 0) take_sample();
    }

private:
    void take_sample() {
        own_system_calls_ += 2;
        last_ = {round_trips_, completions_, system_calls_.count() - own_system_calls_, epoll_waits_.count()};
        if (first_.round_trips == 0) first_ = last_;
    }

    Tracepoint system_calls_{"raw_syscalls/sys_enter"};
    Tracepoint epoll_waits_{"syscalls/sys_enter_epoll_wait"};
    std::uint64_t round_trips_ = 0;
    std::uint64_t completions_ = 0;
    std::uint64_t own_system_calls_ = 0;
    Counts first_;
    Counts last_;
};

Counter counter;
decltype(ibv_context_ops::poll_cq) poll_driver = nullptr;

int poll_and_count(ibv_cq* queue, int room, ibv_wc* completions) {
    const int count = poll_driver(queue, room, completions);
    if (count <= 0) return count;
    for (const ibv_wc& completion : std::span(completions, static_cast<std::size_t>(count))) counter.add(completion);
    return count;
}

} // namespace

// `ibv_poll_cq` is inline and calls through the context's table, so the table is changed when a queue is made.
extern "C" ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                                 int comp_vector) {
    if (context->ops.poll_cq != poll_and_count) {
        poll_driver = context->ops.poll_cq;
        context->ops.poll_cq = poll_and_count;
    }
    const auto create = reinterpret_cast<decltype(&ibv_create_cq)>(dlvsym(RTLD_NEXT, "ibv_create_cq", "IBVERBS_1.1"));
    return create(context, cqe, cq_context, channel, comp_vector);
}
