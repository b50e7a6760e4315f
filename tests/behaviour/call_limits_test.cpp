#include "support/calls_rig.hpp"

#include <algorithm>

using namespace test;

TEST_CASE_FIXTURE(CallsRig, "a request or a reply over a limit fails its call alone") {
    const CallLimits small{.max_size = 100};
    const std::string too_large(101, 'x');
    SUBCASE("the default, on the caller's side") {
        open();
        check_error(await(call(pattern(MiB + 1))), std::errc::message_size, {"request", "max_size", "1 MiB"});
    }
    SUBCASE("a request, on the server's side") {
        open(small, {});
        check_error(await(call(too_large)), std::errc::message_size, {"the peer says", "request"});
        CHECK(asked.empty());
    }
    SUBCASE("a reply, on either side") {
        for (const bool is_servers : {true, false}) {
            open(is_servers ? small : CallLimits(), is_servers ? CallLimits() : small);
            const Outcome outcome = call({});
            await_call(is_servers ? 0 : 1).reply(too_large);
            check_error(await(outcome), std::errc::message_size, {"reply", "100 bytes"});
        }
    }
    SUBCASE("the endpoint's own") {
        server_options.max_message_size = 112;
        open();
        check_error(await(call(too_large)), std::errc::message_size, {"max_message_size"});
        call(std::string(100, 'x'));
        CHECK(await_call(0).request().size() == 100);
    }
    check_calls_work();
}

TEST_CASE_FIXTURE(CallsRig, "calls beyond the slots wait in order, and expire or are cancelled unsent") {
    open({}, {.max_open_calls = 1});
    const Outcome first = call("first");
    const Outcome expired = call("expired", {.timeout = 30ms});
    const Outcome cancelled = call("cancelled");
    ticket.cancel();
    std::string changing = "second";
    const Outcome second = call(changing);
    changing = "spoilt";
    const Outcome third = call("third");
    check_error(await(expired), std::errc::timed_out, {"30 ms"});
    check_error(await(cancelled), std::errc::operation_canceled);

    await_call(0);
    CHECK(asked.size() == 1);
    std::string seen;
    for (const std::size_t index : {0U, 1U, 2U}) {
        seen += await_call(index).request().text();
        asked[index].reply();
    }
    CHECK(seen == "firstsecondthird");
    for (const Outcome& outcome : {first, second, third}) CHECK_SUCCESS(await(outcome));
}

TEST_CASE_FIXTURE(CallsRig, "a call that was given up keeps its slot until the server is done with it") {
    open({}, {.max_open_calls = 1});
    const Outcome given_up = call("given up");
    ticket.cancel();
    const Outcome next = call("next");
    run_until([&] { return !asked.empty() && asked[0].is_cancelled(); });
    run_for(50ms);
    CHECK(asked.size() == 1);
    asked[0].reply("late");
    await_call(1).reply("own");
    CHECK_SUCCESS(await(next));
    CHECK(next.data() == "own");
    CHECK(given_up.calls() == 1);
}

TEST_CASE_FIXTURE(CallsRig, "calls fail at once while too many bytes wait") {
    open({}, {.max_open_calls = 1, .max_waiting_bytes = 10 * KiB});
    std::vector<Outcome> outcomes(4);
    for (Outcome& outcome : outcomes) outcome = call(pattern(6 * KiB));
    CHECK(outcomes[3].calls() == 0); // never inside the call
    check_error(await(outcomes[3]), std::errc::no_buffer_space, {"2 calls wait", "max_waiting_bytes"});
    for (const std::size_t index : {0U, 1U, 2U}) {
        await_call(index).reply();
        CHECK_SUCCESS(await(outcomes[index]));
    }
    check_calls_work();
}

TEST_CASE_FIXTURE(CallsRig, "a server takes no more calls at once than its own limit") {
    open({.max_open_calls = 2}, {});
    call({});
    call({});
    check_error(await(call({})), std::errc::no_buffer_space, {"only 2 calls"});
    CHECK(asked.size() == 2);
    asked.clear();
    check_calls_work();
}

TEST_CASE_FIXTURE(CallsRig, "a server that answers at once takes any burst of calls, whatever its own limit") {
    open({.max_open_calls = 2}, {});
    server.serve([](const Call& served) { served.reply(); });
    std::vector<Outcome> outcomes(100);
    for (Outcome& outcome : outcomes) outcome = call({});
    for (const Outcome& outcome : outcomes) CHECK_SUCCESS(await(outcome));
}

TEST_CASE_FIXTURE(CallsRig, "short answers that wait to go out do not count against the server's limit") {
    open({.max_open_calls = 2}, {});
    client.endpoint().pause();
    for (int count = 0; count < 2; ++count) server.call(7, pattern(MiB), [](const Error&, Buffer) {});
    server.serve([](const Call& served) { served.reply(pattern(KiB - 1)); });
    std::vector<Outcome> outcomes(100);
    for (Outcome& outcome : outcomes) outcome = call({});
    run_until([&] { return server.endpoint().counters().messages_received == outcomes.size(); });
    client.endpoint().resume();
    for (const Outcome& outcome : outcomes) CHECK_SUCCESS(await(outcome));
}

TEST_CASE_FIXTURE(CallsRig, "no call overtakes one that was refused, until its callback runs") {
    open({}, {.max_open_calls = 1, .max_waiting_bytes = 1});
    call("open");
    call("waiting");
    const Ticket waiting = ticket;
    Outcome from_callback;
    client.call(7, "refused", [&](const Error&, Buffer) { from_callback = call("from the callback"); });
    waiting.cancel(); // this makes room
    check_error(await(call("behind")), std::errc::no_buffer_space, {"overtake"});
    await_call(0).reply();
    CHECK(await_call(1).request().text() == "from the callback");
}

TEST_CASE_FIXTURE(CallsRig, "replies over the limit do not pile up behind calls that wait for their handler") {
    open({}, {.max_size = 10});
    std::vector<Outcome> outcomes(10);
    for (Outcome& outcome : outcomes) outcome = call({});
    await_call(outcomes.size() - 1);
    std::uint64_t received_by_then = 0;
    client.serve([&](const Call&) { received_by_then = client.endpoint().counters().messages_received; });
    server.call(7, {}, [](const Error&, Buffer) {});
    for (const Call& waiting : asked) waiting.reply(std::string(11, 'x'));
    for (const Outcome& outcome : outcomes) check_error(await(outcome), std::errc::message_size);
    CHECK(received_by_then <= 2);
}

TEST_CASE_FIXTURE(CallsRig, "a peer cannot answer a request that has yet to go out") {
    const Pair pair = connect();
    client = Calls(pair.client);
    call(pattern(MiB));
    const Outcome unsent = call(pattern(MiB));
    for (int count = 0; count < 20; ++count) call(pattern(MiB));
    pair.server.send(from_hex("00000000 00000000 0015 02 c1"));
    check_error(await(unsent), std::errc::protocol_error, {"a call that was not made"});
}

TEST_CASE_FIXTURE(CallsRig, "requests, replies and cancels need no room in the endpoint's queue") {
    server_options.max_queued_bytes = client_options.max_queued_bytes = 1;
    open();
    constexpr std::size_t count = 20;
    constexpr std::size_t size = 100 * KiB;
    const Outcome cancelled = call(pattern(size));
    ticket.cancel();
    std::vector<Outcome> outcomes(count);
    for (std::size_t number = 0; number < count; ++number) outcomes[number] = call(pattern(size, number));
    await_call(count);
    CHECK(asked[0].is_cancelled());
    for (const Call& served : asked) served.reply(served.request());
    asked.clear();
    for (std::size_t number = 0; number < count; ++number) {
        CHECK_SUCCESS(await(outcomes[number]));
        CHECK((outcomes[number].data() == pattern(size, number)));
    }
    check_error(await(cancelled), std::errc::operation_canceled);
}

TEST_CASE_FIXTURE(CallsRig, "a caller that reads no replies cannot make the server hold more than its limits") {
    const Pair pair = connect();
    server = Calls(pair.server, {.max_open_calls = 4});
    std::size_t served = 0;
    server.serve([&](const Call& asking) { asking.reply(pattern(MiB, ++served)); });
    const Outcome closed;
    server.on_close(closed.completion());
    const auto request_with_id = [](char id) { return from_hex("00000007 ffffffff 00") + id + from_hex("01 c1"); };
    for (char id = 0; id < 100; ++id) pair.client.send(request_with_id(id));
    pair.client.send(request_with_id(99));
    check_error(await(closed), std::errc::protocol_error, {"the id of one that is open"});
    // With an adapter, up to 8 MiB go out as offers although nothing reads them.
    CHECK(served >= 4);
    CHECK(served <= setting().scaled(4, 4 + 8));
}
