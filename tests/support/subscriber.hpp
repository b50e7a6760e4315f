#pragma once

#include "support/rig.hpp"

namespace test {

/// A group, and what has happened to it.
struct Subscriber : Group {
    Subscriber(Rig& rig, const Group& group) : Group(group) {
        on_close(closed.completion());
        recv([this](Buffer message, const std::string& sender) {
            messages.emplace_back(message.text());
            senders.push_back(sender);
        });
        const Outcome joined;
        on_join(joined.completion());
        CHECK_SUCCESS(rig.await(joined));
    }
    Subscriber(const Subscriber&) = delete;
    Subscriber& operator=(const Subscriber&) = delete;

    std::vector<std::string> messages;
    std::vector<std::string> senders;
    Outcome closed;
};

/// A group of this process's own, since several suites may run at once.
inline std::string own_group(int number = 0) {
    const auto id = static_cast<unsigned>(uv_os_getpid());
    return "239." + std::to_string(1 + number) + "." + std::to_string(id >> 8 & 255) + "." + std::to_string(id & 255) +
           ":" + std::to_string(10'000 + id % 20'000);
}

} // namespace test
