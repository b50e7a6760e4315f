#pragma once

#include <doctest/doctest.h>

#include <pthread.h>

#include <cstddef>

namespace test {

/// While it lives, no thread can start, because its stack would not fit. Unlike RLIMIT_NPROC, this binds root too.
class ThreadBan {
public:
    ThreadBan() {
        REQUIRE(pthread_getattr_default_np(&before_) == 0);
        constexpr std::size_t beyond_any_address_space = std::size_t{1} << 60;
        pthread_attr_t banned;
        pthread_attr_init(&banned);
        pthread_attr_setstacksize(&banned, beyond_any_address_space);
        REQUIRE(pthread_setattr_default_np(&banned) == 0);
        pthread_attr_destroy(&banned);
    }
    ThreadBan(const ThreadBan&) = delete;
    ThreadBan& operator=(const ThreadBan&) = delete;
    ~ThreadBan() {
        pthread_setattr_default_np(&before_);
        pthread_attr_destroy(&before_);
    }

private:
    pthread_attr_t before_{};
};

} // namespace test
