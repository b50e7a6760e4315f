// Coroutines that wait for time, for several things at once, and for calls.

#include "support/coroutine_rig.hpp"

using namespace test;

namespace {

coro::Task<int> finish_after(Session& session, std::chrono::milliseconds time, int result, std::vector<int>& finished) {
    co_await coro::sleep(session, time);
    finished.push_back(result);
    if (result < 0) throw Error(std::errc::bad_message, std::to_string(result));
    co_return result;
}

coro::Task<> hold_until(coro::Task<std::tuple<Buffer, Buffer>> both, [[maybe_unused]] std::shared_ptr<int> token) {
    co_await both;
}

} // namespace

TEST_CASE_FIXTURE(CoroutineRig, "sleep lasts its time, and ends with an error when its session closes") {
    play([&]() -> coro::Task<> {
        const auto due = std::chrono::steady_clock::now() + 20ms;
        co_await coro::sleep(*client_session, 20ms);
        CHECK(std::chrono::steady_clock::now() >= due);
        auto cut_short = coro::sleep(*client_session, 1h);
        client_session->close();
        const Error error = co_await failure_of(std::move(cut_short));
        check_error(error, std::errc::operation_canceled);
    });
}

TEST_CASE_FIXTURE(CoroutineRig, "a recv that times out loses no message") {
    const Pair pair = connect();
    const coro::Endpoint own(pair.server);
    constexpr std::size_t count = 60;
    const auto size_of = [](std::size_t number) { return number % 10 == 9 ? 300 * KiB : number; };
    // Each message comes at about the time at which a recv gives up.
    const auto send_all = [&]() -> coro::Task<> {
        for (std::size_t number = 0; number < count; ++number) {
            co_await coro::sleep(pair.client, 1ms * (number % 4));
            pair.client.send(pattern(size_of(number), number));
        }
    };
    play([&]() -> coro::Task<> {
        const Error first = co_await failure_of(coro::with_timeout(own, 5ms, own.recv()));
        check_error(first, std::errc::timed_out, {"5 ms"});
        const coro::Task<> sender = send_all();
        for (std::size_t number = 0; number < count;) {
            try {
                const Buffer message = co_await coro::with_timeout(*server_session, 1ms, own.recv());
                CHECK((message.text() == pattern(size_of(number), number)));
                ++number;
            } catch (const Error& error) {
                if (error != std::errc::timed_out) throw;
            }
        }
        co_await sender;
    });
    CHECK(own.is_open());
}

TEST_CASE_FIXTURE(CoroutineRig, "a timeout on an operation that lends memory aborts its endpoint first") {
    const Pair pair = connect();
    const coro::Endpoint own(pair.server);
    play([&]() -> coro::Task<> {
        std::string memory(10, '.');
        const Error error = co_await failure_of(coro::with_timeout(own, 5ms, own.recv_into(borrow(memory))));
        check_error(error, std::errc::timed_out, {"aborted"});
        CHECK_FALSE(own.is_open());
    });
}

TEST_CASE_FIXTURE(CoroutineRig, "a timeout cancels a connect, loses no client of an accept, and leaves no timer") {
    const coro::Listener listener(*server_session, host + ":0", server_options);
    std::optional<Request> held;
    listener.on_request([&](const Request& request) { held = request; });
    std::string log;
    client_session->on_log([&](std::string_view line) { log += line; });
    const auto connect_within = [&](std::chrono::milliseconds time) {
        return coro::with_timeout(*client_session, time,
                                  coro::connect(*client_session, listener.address(), client_options));
    };
    play([&]() -> coro::Task<> {
        const Error no_client = co_await failure_of(coro::with_timeout(*server_session, 5ms, listener.accept()));
        check_error(no_client, std::errc::timed_out);
        auto attempt = connect_within(1h);
        while (!held) co_await coro::sleep(*client_session, 5ms);
        const Error no_answer = co_await failure_of(coro::with_timeout(*client_session, 5ms, std::move(attempt)));
        check_error(no_answer, std::errc::timed_out);
        listener.on_request(nullptr);
        const coro::Endpoint server = co_await connect_within(1h);
        const coro::Endpoint client = co_await listener.accept();
        CHECK(client.peer_address() == server.local_address());
        server.abort();
    });
    listener.close();
    uv_run(&loop, UV_RUN_DEFAULT); // it would last an hour with a timer left
    CHECK(log.empty());
}

TEST_CASE_FIXTURE(CoroutineRig, "pending operations can be moved into a vector, and awaited together") {
    const Pair pair = connect();
    const coro::Endpoint own(pair.server);
    const coro::Endpoint other(pair.client);
    play([&]() -> coro::Task<> {
        std::vector<coro::Pending<Buffer>> receives;
        std::vector<coro::Pending<>> sends;
        for (int number = 0; number < 20; ++number) {
            receives.push_back(coro::with_timeout(own, 1h, own.recv()));
            sends.push_back(other.send(std::to_string(number)));
            if (number == 10) co_await other.flush(); // so that some move after they have finished
        }
        receives.insert(receives.begin(), own.recv());
        receives.erase(receives.begin());
        co_await coro::when_all(std::move(sends));
        const std::vector<Buffer> messages = co_await coro::when_all(std::move(receives));
        REQUIRE(messages.size() == 20);
        for (std::size_t number = 0; number < 20; ++number) CHECK(messages[number].text() == std::to_string(number));

        std::vector<int> finished;
        auto all = coro::when_all(own.recv(), other.send("x"), finish_after(*client_session, 1ms, 5, finished));
        const auto results = co_await all;
        CHECK(std::get<0>(results).text() == "x");
        CHECK(std::get<2>(results) == 5);
    });
}

TEST_CASE_FIXTURE(CoroutineRig, "when_all waits for all, also after a failure") {
    std::vector<int> finished;
    const auto after = [&](std::chrono::milliseconds time, int result) {
        return finish_after(*client_session, time, result, finished);
    };
    play([&]() -> coro::Task<> {
        std::vector<coro::Task<int>> tasks;
        tasks.push_back(after(5ms, -1));
        tasks.push_back(after(1ms, -2));
        tasks.push_back(after(30ms, 3));
        const Error of_list = co_await failure_of(coro::when_all(std::move(tasks)));
        CHECK(of_list.message() == "-1");
        CHECK(finished.size() == 3);
        const Error of_arguments = co_await failure_of(coro::when_all(after(1ms, -4), after(30ms, 5)));
        CHECK(of_arguments.message() == "-4");
        CHECK(finished.size() == 5);
    });
}

TEST_CASE_FIXTURE(CoroutineRig, "destroying the session frees a coroutine that waits for several things") {
    const auto token = std::make_shared<int>();
    {
        const coro::Endpoint own(connect().server);
        hold_until(coro::when_all(own.recv(), coro::with_timeout(own, 1h, own.recv())), token).detach();
    }
    server_session.reset();
    CHECK(token.use_count() == 1);
}

TEST_CASE_FIXTURE(CoroutineRig, "calls can be awaited and served by coroutines, and one that fails ends no other") {
    const Pair pair = connect();
    const coro::Calls server{coro::Endpoint(pair.server)};
    const coro::Calls client{coro::Endpoint(pair.client)};
    std::string log;
    for (Session* session : {server_session.get(), client_session.get()}) {
        session->on_log([&](std::string_view line) { log += line; });
    }
    std::deque<Call> kept;
    server.serve([&](Call call) -> coro::Task<> {
        co_await coro::sleep(server.endpoint(), 1ms);
        if (call.method() == 1) call.reply(std::move(call.request()));
        if (call.method() == 2) kept.push_back(call);
        if (call.method() == 3) throw Error(std::errc::bad_message, "a private matter");
    });
    const auto careless = [&]() -> coro::Task<> { co_await client.call(2, {}, {.timeout = 5ms}); };
    const auto token = std::make_shared<int>();
    play([&]() -> coro::Task<> {
        coro::spawn(*client_session, careless());
        const Error thrown = co_await failure_of(client.call(3, {}));
        check_error(thrown, std::errc::io_error);
        CHECK_FALSE(contains(thrown.message(), "private"));
        const Error timed_out = co_await failure_of(coro::with_timeout(*client_session, 20ms, client.call(2, {})));
        check_error(timed_out, std::errc::timed_out);
        while (kept.size() < 2 || !kept[0].is_cancelled() || !kept[1].is_cancelled()) {
            co_await coro::sleep(*client_session, 1ms);
        }
        CallOptions options{.timeout = 1h, .on_settled = [token] { ++*token; }};
        const Buffer reply = co_await client.call(1, "echo", std::move(options));
        CHECK(reply.text() == "echo");
        client.close();
        co_await server.closed();
    });
    CHECK(*token == 1);
    CHECK(token.use_count() == 1);
    CHECK_MESSAGE((contains(log, "a private matter") && contains(log, "timed out after 5 ms")), log);
}

TEST_CASE_FIXTURE(CoroutineRig, "several coroutines and on_close hear of the end of calls") {
    const Pair pair = connect();
    const coro::Calls calls{coro::Endpoint(pair.server)};
    const Outcome told;
    const auto first = failure_of(calls.closed());
    calls.on_close(told.completion());
    const auto second = failure_of(coro::Calls(calls).closed());
    const auto impatient = failure_of(coro::with_timeout(*server_session, 1ms, calls.closed()));
    CHECK_SUCCESS(finish(impatient));
    check_error(impatient.await_resume(), std::errc::timed_out);
    SUBCASE("by a close") {
        calls.close();
        CHECK_SUCCESS(await(told));
    }
    SUBCASE("by an abort") {
        calls.abort();
        check_error(await(told), std::errc::connection_aborted);
    }
    const auto late = failure_of(calls.closed());
    for (const auto* waiter : {&first, &second, &late}) {
        CHECK_SUCCESS(finish(*waiter));
        CHECK(waiter->await_resume().code() == told.error().code());
    }
    CHECK(told.calls() == 1);
}

TEST_CASE_FIXTURE(CoroutineRig, "destroying the session frees the coroutines that wait for a client or an end") {
    const auto token = std::make_shared<int>();
    const auto accept = [](coro::Listener listener, std::shared_ptr<int> /*token*/) -> coro::Task<> {
        co_await listener.accept();
    };
    const auto await_end = [](auto watched, std::shared_ptr<int> /*token*/) -> coro::Task<> {
        co_await watched.closed();
    };
    accept(coro::Listener(*server_session, host + ":0", server_options), token).detach();
    await_end(coro::Endpoint(connect().server), token).detach();
    await_end(coro::Calls(coro::Endpoint(connect().server)), token).detach();
    CHECK(token.use_count() == 4);
    server_session.reset();
    CHECK(token.use_count() == 1);
}

TEST_CASE_FIXTURE(CoroutineRig, "a recv whose result does not reach the program leaves its message, in order") {
    const Pair pair = connect();
    const coro::Endpoint own(pair.server);
    const coro::Endpoint silent(connect().server);
    const std::vector<std::string> texts{"first", "second", "third", "fourth"};
    for (const std::string& text : texts) pair.client.send(text);
    const auto time_out = [&] { return coro::with_timeout(silent, 1ms, silent.recv()); };

    SUBCASE("in a list for when_all, in reverse, and twice") {
        for (const int count : {3, 2}) {
            std::vector<coro::Pending<Buffer>> list;
            for (int number = 0; number < count; ++number) list.insert(list.begin(), own.recv());
            list.push_back(time_out());
            check_error(finish(coro::when_all(std::move(list))), std::errc::timed_out);
        }
    }
    std::optional<coro::Task<std::tuple<Buffer, Buffer, Buffer>>> kept;
    SUBCASE("among the arguments of a when_all that still exists") {
        kept.emplace(coro::when_all(own.recv(), time_out(), own.recv()));
        check_error(finish(*kept), std::errc::timed_out);
    }
    SUBCASE("finished, and dropped before or after a move") {
        auto first = own.recv();
        auto second = own.recv();
        run_until([&] { return second.await_ready(); });
        const auto moved = std::move(first);
    }
    SUBCASE("dropped after the connection has ended") {
        std::vector<coro::Pending<Buffer>> list;
        for (std::size_t number = 0; number <= texts.size(); ++number) list.push_back(own.recv());
        pair.client.close();
        run_until([&] { return list.back().await_ready(); });
    }

    play([&]() -> coro::Task<> {
        std::array<std::byte, 16> memory{};
        const std::span<std::byte> first = co_await own.recv_into(borrow(memory));
        CHECK(std::string(reinterpret_cast<const char*>(first.data()), first.size()) == texts[0]);
        for (std::size_t number = 1; number < texts.size(); ++number) {
            const Buffer message = co_await own.recv();
            CHECK(message.text() == texts[number]);
        }
        const Error no_more = co_await failure_of(coro::with_timeout(own, 1ms, own.recv()));
        CHECK(no_more);
    });
}
