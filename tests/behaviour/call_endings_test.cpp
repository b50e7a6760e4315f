// Calls that end before their answer: by a timeout, by a cancel, or with their connection.

#include "support/calls_rig.hpp"

using namespace test;

TEST_CASE_FIXTURE(CallsRig, "a timeout or a cancel ends one call, the server hears of it, and its reply is dropped") {
    open();
    const Outcome bystander = call("bystander", {.timeout = 1h});
    await_call(0);
    std::errc cause = std::errc::timed_out;
    std::chrono::milliseconds timeout = 100ms;
    SUBCASE("a timeout") {}
    SUBCASE("a cancel") {
        cause = std::errc::operation_canceled;
        timeout = 1h;
    }
    int settled = 0;
    const std::uint64_t began_ns = uv_hrtime();
    const Outcome given_up = call("given up", {.timeout = timeout, .on_settled = [&] { ++settled; }});
    const Outcome heard;
    await_call(1).on_cancel(heard.completion());
    if (cause == std::errc::operation_canceled) {
        ticket.cancel();
        CHECK(given_up.calls() == 0); // never inside the call
    }
    check_error(await(given_up), cause, {"method 7"});
    CHECK((cause != std::errc::timed_out || uv_hrtime() - began_ns >= 100'000'000));
    check_error(await(heard), cause);
    CHECK(asked[1].is_cancelled());
    CHECK_FALSE(asked[0].is_cancelled());

    const Outcome heard_late;
    asked[1].on_cancel(heard_late.completion());
    check_error(await(heard_late), cause);
    CHECK(settled == 0);
    asked[1].reply("late");
    asked[0].reply("in time");
    run_until([&] { return settled > 0; });
    CHECK_SUCCESS(await(bystander));
    CHECK(bystander.data() == "in time");
    ticket.cancel();
    check_calls_work();
    CHECK(given_up.calls() == 1);
    CHECK(settled == 1);
}

TEST_CASE_FIXTURE(CallsRig, "a call with no time at all is never sent") {
    open();
    for (const std::chrono::milliseconds timeout : {0ms, -1ms, std::chrono::milliseconds::min()}) {
        check_error(await(call({}, {.timeout = timeout})), std::errc::timed_out);
    }
    call("first");
    CHECK(await_call(0).request().text() == "first");
}

TEST_CASE_FIXTURE(CallsRig, "a short timeout is not held up by a longer one from before") {
    open();
    call({}, {.timeout = 1h});
    const Outcome middle = call({}, {.timeout = 60ms});
    check_error(await(call({}, {.timeout = 10ms})), std::errc::timed_out);
    check_error(await(middle), std::errc::timed_out);
}

TEST_CASE_FIXTURE(CallsRig, "when the connection ends, every call ends and settles before on_close") {
    open({}, {.max_open_calls = 1});
    std::string order;
    Error failure;
    const auto start = [&] {
        const auto note = [&](const Error& error, Buffer) {
            order += 'd';
            failure = error;
        };
        client.call(7, {}, note, {.timeout = 1h, .on_settled = [&] { order += 's'; }});
    };
    start();
    start();
    client.on_close([&](const Error&) { order += '.'; });
    const Outcome heard;
    await_call(0).on_cancel(heard.completion());
    bool is_graceful = true;
    bool closes_session = false;
    SUBCASE("by this side") {
        client.close();
    }
    SUBCASE("by this side's endpoint") {
        client.endpoint().close();
    }
    SUBCASE("by this side's session") {
        client_session->close();
        closes_session = true;
    }
    SUBCASE("by the peer") {
        server.close();
    }
    SUBCASE("by an abort") {
        server.abort();
        is_graceful = false;
    }
    SUBCASE("by this side's abort_operations") {
        client.endpoint().abort_operations();
        is_graceful = false;
    }
    run_until([&] { return order.ends_with('.'); });
    CHECK((order == "ddss."));
    order.clear();
    CHECK(failure);
    CHECK((failure == Errc::closed) == is_graceful);
    CHECK(await(heard));
    asked[0].reply("for nobody");

    start();
    if (!closes_session) CHECK(order.empty()); // never inside the call, while the session has its loop
    run_until([&] { return order == "ds"; });
    check_error(failure, Errc::closed);
}

TEST_CASE_FIXTURE(CallsRig, "a reply that is given just before a close still arrives") {
    open();
    const Outcome outcome = call({});
    await_call(0).reply(pattern(MiB));
    server.close();
    CHECK_SUCCESS(await(outcome));
    CHECK((outcome.data() == pattern(MiB)));
}

TEST_CASE_FIXTURE(CallsRig, "an on_close from before the calls stays, and follows their callbacks") {
    open();
    const Outcome outcome = call({});
    server.abort();
    CHECK(await(connected.back().closed));
    CHECK(outcome.error());
}

TEST_CASE_FIXTURE(CallsRig, "a failed connection that no callback of its calls hears of goes to the log") {
    open();
    server.on_close({});
    std::vector<std::string> lines;
    server_session->on_log([&](std::string_view line) { lines.emplace_back(line); });
    client.abort();
    run_until([&] { return !lines.empty(); });
    run_for(20ms);
    CHECK(lines.size() == 1);
}

TEST_CASE_FIXTURE(CallsRig, "destroying a session frees the callbacks of its calls, and runs no more of them") {
    open();
    const auto token = std::make_shared<int>();
    int callbacks = 0;
    const auto destroy = [&, own = client, token](const Error&, Buffer) {
        ++callbacks;
        client_session.reset();
    };
    const auto holders = token.use_count();
    std::chrono::milliseconds timeout = 1h;
    SUBCASE("from the callback of a timeout") {
        timeout = 10ms;
    }
    SUBCASE("from the callback of a reply") {
        server.serve([](const Call& served) { served.reply(); });
    }
    SUBCASE("from a callback at the connection's end") {
        server.serve([&](const Call&) { server.abort(); });
    }
    client.serve([own = client, token](const Call&) {});
    client.on_close([own = client, token](const Error&) {});
    for (int count = 0; count < 3; ++count) client.call(7, {}, destroy, {.timeout = timeout, .on_settled = [token] {}});
    run_until([&] { return callbacks > 0; });
    client.call(7, {}, destroy);
    run_for(30ms);
    CHECK(callbacks == 1);
    CHECK(token.use_count() == holders);
}
