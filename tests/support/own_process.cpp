#include "support/own_process.hpp"

#include "support/process.hpp"
#include "support/rig.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

namespace test {
namespace {

// librdmacm keeps a device open until the process ends, so only another process can remove it.
constexpr const char* tidy_up = R"(
    [ -e /sys/class/net/cable1 ] || [ -e /sys/class/net/near0 ] || exit 0
    for device in /sys/class/infiniband/end? /sys/class/infiniband/path*; do
        [ ! -e $device ] || rdma link delete ${device##*/}
    done
    for link in cable1 cable2 near0 near1 near2; do [ ! -e /sys/class/net/$link ] || ip link delete $link; done
    ip rule flush pref 10
    ip rule flush pref 20)";

} // namespace

std::optional<std::string> in_own_process(const std::vector<std::string>& variants,
                                          const std::vector<std::string>& runner) {
    if (const char* variant = std::getenv("TEST_VARIANT")) return variant;
    std::string name = doctest::getContextOptions()->currentTest->m_name;
    std::ranges::replace(name, ',', '?'); // a comma would end the filter
    for (const std::string& variant : variants) {
        std::vector<std::string> command = runner;
        // LeakSanitizer cannot inspect a process that has changed its user.
        command.insert(command.end(),
                       {"env", "TEST_VARIANT=" + variant, "LSAN_OPTIONS=detect_leaks=0",
                        std::filesystem::read_symlink("/proc/self/exe"), "--minimal", "--test-case=" + name});
        Child child(command);
        const auto deadline = std::chrono::steady_clock::now() + 15min;
        while (!child.status() && std::chrono::steady_clock::now() < deadline) uv_sleep(50);
        CHECK_MESSAGE(child.status().value_or(-1) == 0, variant, "\n", child.output());
        if (child.status() == 0) std::cout << child.output();
        shell(tidy_up);
    }
    return std::nullopt;
}

void become_daemon(uv_loop_t& loop) {
    if (const pid_t child = fork_at_rest()) {
        int status = 0;
        waitpid(child, &status, 0);
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
    }
    REQUIRE(uv_loop_fork(&loop) == 0);
}

} // namespace test
