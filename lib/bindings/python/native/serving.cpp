#include "serving.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace uvrdma::python {
namespace {

constexpr std::uint64_t ns_per_ms = 1'000'000;
constexpr double longest_wait_ms = 3'600'000; // asyncio asks again after that

class ReadyDescriptors {
public:
    explicit ReadyDescriptors(int epoll) : epoll_(epoll) {}

    std::span<const epoll_event> wait(int timeout_ms) {
        count_ = epoll_wait(epoll_, events_.data(), static_cast<int>(events_.size()), timeout_ms);
        return std::span(events_).first(static_cast<std::size_t>(std::max(count_, 0)));
    }
    bool was_interrupted() const { return count_ < 0; }

private:
    int epoll_;
    int count_ = 0;
    std::array<epoll_event, 16> events_{};
};

int to_milliseconds(py::handle seconds) {
    if (seconds.is_none()) return static_cast<int>(longest_wait_ms);
    return static_cast<int>(std::clamp(std::ceil(1000 * seconds.cast<double>()), 0.0, longest_wait_ms));
}

/// Returns when Python has something to do, or after `timeout_ms`.
void serve(Driver& driver, ReadyDescriptors& ready, int timeout_ms) {
    const std::uint64_t deadline_ns = uv_hrtime() + static_cast<std::uint64_t>(timeout_ms) * ns_per_ms;
    const auto is_drivers = [&driver](const epoll_event& event) { return event.data.fd == driver.descriptor(); };
    const Driver::Unattended unattended(driver);
    for (std::uint64_t now_ns = uv_hrtime(); UnlockedStay::lasts() && now_ns < deadline_ns; now_ns = uv_hrtime()) {
        const auto left_ms = static_cast<int>((deadline_ns - now_ns + ns_per_ms - 1) / ns_per_ms);
        const std::span<const epoll_event> events = ready.wait(unattended.may_sleep_for(left_ms));
        if (ready.was_interrupted() || !std::ranges::all_of(events, is_drivers)) return;
        unattended.poll(!events.empty());
    }
}

} // namespace

py::list serve_and_select(Driver& driver, int epoll, py::handle seconds) {
    ReadyDescriptors ready(epoll);
    const int timeout_ms = to_milliseconds(seconds);
    const bool serves = timeout_ms > 0 && driver.can_be_unattended();
    if (serves) serve(driver, ready, timeout_ms);
    std::span<const epoll_event> events = ready.wait(0); // to let go of the GIL for this could cost 5 ms
    if (events.empty() && timeout_ms > 0 && !serves) {
        const ReleasedGil released;
        events = ready.wait(timeout_ms);
    }

    py::list list;
    for (const epoll_event& event : events) {
        const int descriptor = event.data.fd;
        list.append(py::make_tuple(descriptor, (event.events & ~EPOLLOUT) != 0, (event.events & ~EPOLLIN) != 0));
    }
    return list;
}

} // namespace uvrdma::python
