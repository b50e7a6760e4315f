// Calls and their answers. call_limits_test.cpp has the limits, and call_endings_test.cpp the ways to end early.

#include "support/calls_rig.hpp"

using namespace test;

TEST_CASE_FIXTURE(CallsRig, "calls are answered in any order, and each gets its own reply") {
    open();
    const std::vector<std::size_t> sizes{0, 1, 64, 2 * KiB - 12, 2 * KiB, 70 * KiB, MiB};
    std::vector<Outcome> outcomes;
    for (const std::size_t size : sizes) {
        std::string request = pattern(size, size);
        outcomes.push_back(size % 3 == 0 ? call(std::move(request)) : call(request));
    }
    await_call(sizes.size() - 1);
    for (std::size_t index = sizes.size(); index-- > 0;) {
        const Call& served = asked[index];
        CHECK(served.method() == 7);
        CHECK((served.request().text() == pattern(sizes[index], sizes[index])));
        CHECK(reinterpret_cast<std::uintptr_t>(served.request().data()) % alignof(std::max_align_t) == 0);
        CHECK_FALSE(served.time_left());
        served.reply(pattern(sizes[index], index));
        served.fail(std::errc::io_error, "only the first answer counts");
        CHECK_SUCCESS(await(outcomes[index]));
        CHECK((outcomes[index].data() == pattern(sizes[index], index)));
        CHECK((index == 0 || outcomes[index - 1].calls() == 0));
    }
}

TEST_CASE_FIXTURE(CallsRig, "either side may call, also from inside a call") {
    open();
    client.serve([](const Call& served) { served.reply(std::to_string(served.method())); });
    server.serve([this](const Call& served) {
        server.call(UINT32_MAX, {}, [served](const Error&, Buffer reply) { served.reply(std::move(reply)); });
    });
    const Outcome outcome = call({});
    CHECK_SUCCESS(await(outcome));
    CHECK(outcome.data() == "4294967295");
}

TEST_CASE_FIXTURE(CallsRig, "a call that fails tells the cause, and the others go on") {
    open();
    const Outcome failing = call("x");
    SUBCASE("the server says why, which stays text") {
        await_call(0).fail(std::errc::no_such_file_or_directory, "no\x1b[2J\nkey");
        check_error(await(failing), std::errc::no_such_file_or_directory, {"method 7", "the peer says: no?[2J?key"});
    }
    SUBCASE("it says too much") {
        await_call(0).fail(std::errc::bad_message, std::string(MiB, 'x'));
        check_error(await(failing), std::errc::bad_message, {std::string(1024, 'x')});
        CHECK(failing.error().message().size() < 1200);
    }
    SUBCASE("it names no cause") {
        await_call(0).fail(std::errc(), "");
        check_error(await(failing), std::errc::io_error);
    }
    SUBCASE("it drops the call") {
        await_call(0);
        asked.clear();
        check_error(await(failing), std::errc::io_error, {"without an answer"});
    }
    SUBCASE("it serves none") {
        server.serve(nullptr);
        check_error(await(failing), std::errc::not_supported, {"serves no calls"});
    }
    CHECK(failing.data().empty());
    check_calls_work();
}

TEST_CASE_FIXTURE(CallsRig, "a server sees what is left of the timeout") {
    open();
    call({}, {.timeout = 1h});
    call({}, {.timeout = std::chrono::milliseconds::max()});
    const std::chrono::milliseconds first = await_call(0).time_left().value_or(0ms);
    CHECK((first > 59min && first <= 1h));
    run_for(20ms);
    CHECK(asked[0].time_left() < first);
    CHECK(await_call(1).time_left() > 1000h);
}

TEST_CASE_FIXTURE(CallsRig, "a peer that makes no Calls is told from one that does") {
    const Pair pair = connect();
    server = Calls(pair.server);
    const Outcome closed;
    server.on_close(closed.completion());
    pair.client.send("an ordinary message");
    check_error(await(closed), std::errc::protocol_error, {"both sides must make a Calls"});
    CHECK(await(pair.client.closed));
}

TEST_CASE_FIXTURE(CallsRig, "calls refuse what they cannot work with") {
    check_error(thrown_by([&] { call({}); }), Errc::closed, {"empty"});
    const Pair pair = connect();
    for (const std::size_t count : {0U, 4097U}) {
        const auto make = [&] { client = Calls(pair.client, {.max_open_calls = count}); };
        check_error(thrown_by(make), std::errc::invalid_argument, {"max_open_calls"});
    }
    check_works(pair);
    check_error(thrown_by([&] { Calls(pair.client).call(1, {}, nullptr); }), std::errc::invalid_argument);
    check_error(thrown_by([&] { client = Calls(connect_plain().client); }), std::errc::not_supported, {"framed"});
}
