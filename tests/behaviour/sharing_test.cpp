// Who answers the clients of a shared listener. threads_test.cpp has the shares that run on threads.

#include "support/rig.hpp"

#include <algorithm>

using namespace test;

namespace {

constexpr std::size_t crowd = 6;

struct SharingRig : Rig {
    void dial_all() {
        for (std::size_t count = 0; count < crowd; ++count) {
            client_session->connect(
                listener.address(), [this](const Error& error, const Endpoint&) { results.push_back(error); },
                client_options);
        }
    }

    std::size_t await_admitted() {
        run_until([&] { return results.size() == crowd; });
        return static_cast<std::size_t>(std::ranges::count_if(results, [](const Error& error) { return !error; }));
    }

    std::vector<Error> results;
    Listener listener = listen();
    std::optional<Session> other{std::in_place, &loop, with_test_secret()};
    Listener share = other->share(listener, [](const Endpoint&) {});
};

} // namespace

TEST_CASE_FIXTURE(SharingRig, "a listener's on_request decides for a share that has none") {
    std::size_t asked = 0;
    listener.on_request([&](const Request& request) { ++asked % 3 == 0 ? request.accept() : request.reject(); });
    dial_all();
    CHECK(await_admitted() == crowd / 3);
    CHECK(asked == crowd);
}

TEST_CASE_FIXTURE(SharingRig, "a share's own on_request decides for its clients") {
    listener.on_request([](const Request& request) { request.reject(); });
    share.on_request([](const Request& request) { request.accept(); });
    dial_all();
    CHECK(await_admitted() == crowd / 2);
}

TEST_CASE_FIXTURE(SharingRig, "the clients that a share has not answered go to the others when it ends") {
    std::size_t held = 0;
    share.on_request([&](const Request&) { ++held; });
    dial_all();
    run_until([&] { return held == crowd / 2; });
    SUBCASE("the share closes") {
        share.close();
    }
    SUBCASE("its session closes") {
        other->close();
    }
    SUBCASE("its session is destroyed") {
        other.reset();
    }
    CHECK(await_admitted() == crowd);
    run_until([&] { return accepted.size() == crowd; }, 20s);
}
