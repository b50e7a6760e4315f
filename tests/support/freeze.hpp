#pragma once

#include "support/child.hpp"

#include <doctest/doctest.h>

#include <sys/wait.h>

#include <csignal>

namespace test {

/// Sends SIGSTOP, and returns when the child has stopped.
inline void freeze(const Child& child) {
    child.signal(SIGSTOP);
    siginfo_t state{};
    REQUIRE(waitid(P_PID, static_cast<id_t>(child.id()), &state, WSTOPPED) == 0);
}

} // namespace test
