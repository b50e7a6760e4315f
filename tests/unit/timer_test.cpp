#include "loop/handles.hpp"
#include "support/rig.hpp"

using namespace test;
using uvrdma::detail::Loop;
using uvrdma::detail::Timer;

TEST_CASE_FIXTURE(Rig, "a timer runs until its handler is called, also behind another one that is due") {
    const auto own_loop = std::make_shared<Loop>(&loop, 0us);
    std::vector<bool> second_was_running;
    std::optional<Timer> second;
    const auto look = [&] { second_was_running.push_back(second->is_running()); };
    Timer first(*own_loop, look);
    second.emplace(*own_loop, look);
    CHECK_FALSE(second->is_running());

    first.start(1ms);
    second->start(1ms);
    uv_sleep(5);
    run_until([&] { return second_was_running.size() == 2; });
    CHECK(second_was_running == std::vector{true, false});

    second->start(1h);
    second->stop();
    CHECK_FALSE(second->is_running());
}
