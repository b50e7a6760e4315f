#include "support/rig.hpp"

using namespace test;

TEST_CASE_FIXTURE(Rig, "a timer never fires early, and never inside the call") {
    std::size_t fired = 0;
    for (int delay = -1; delay < 20; ++delay) {
        const auto due = std::chrono::steady_clock::now() + delay * 1ms;
        start_timer(*client_session, delay * 1ms, [&, due](const Error& error) {
            CHECK_SUCCESS(error);
            CHECK(std::chrono::steady_clock::now() >= due);
            ++fired;
        });
    }
    CHECK(fired == 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK(fired == 21);
}

TEST_CASE_FIXTURE(Rig, "a timer that is cancelled, or whose session closes, says so once") {
    const Outcome outcome;
    const SessionTimer timer = start_timer(*client_session, std::chrono::milliseconds::max(), outcome.completion());
    run_for(10ms);
    SUBCASE("cancelled") {
        timer.cancel();
    }
    SUBCASE("closed") {
        client_session->close();
        const Outcome too_late;
        start_timer(*client_session, 1h, too_late.completion());
        check_error(await(too_late), std::errc::operation_canceled);
    }
    check_error(await(outcome), std::errc::operation_canceled);
    timer.cancel();
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK(outcome.calls() == 1);
    check_error(thrown_by([&] { start_timer(*client_session, 1ms, nullptr); }), std::errc::invalid_argument);
}

TEST_CASE_FIXTURE(Rig, "an Error that escapes an endpoint's timer aborts that endpoint") {
    const Pair pair = connect();
    start_timer(pair.client, 1ms, [](const Error&) { throw Error(std::errc::bad_message, "not this"); });
    check_error(await(pair.client.closed), std::errc::bad_message);
    const Outcome after_the_end;
    start_timer(pair.client, 1ms, after_the_end.completion());
    CHECK_SUCCESS(await(after_the_end));
}

TEST_CASE_FIXTURE(Rig, "destroying a session frees its timers, and the callbacks of its closed endpoints") {
    const Pair pair = connect();
    pair.client.abort();
    await(pair.client.closed);
    const auto token = std::make_shared<int>();
    const auto never = [endpoint = Endpoint(pair.client), token](const Error&) { FAIL("it ran"); };
    const auto holders = token.use_count();
    start_timer(*client_session, 0ms, never);
    start_timer(pair.client, 1h, never);
    pair.client.on_close(never);
    pair.client.send("refused", never);
    client_session.reset();
    start_timer(pair.client, 0ms, never).cancel();
    CHECK(token.use_count() == holders);
}
