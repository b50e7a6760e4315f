#include "support/c_rig.hpp"

#include <algorithm>

using namespace test;

namespace {

struct RedialRig : Rig {
    RedialRig() {
        client_session->on_log([this](std::string_view line) { log.emplace_back(line); });
    }

    Attempt keep_connected(const std::string& address) {
        const auto keep = [this](const Endpoint& server) {
            CHECK((connected.empty() || !connected.back().is_open()));
            connected.emplace_back(server);
        };
        return client_session->keep_connected(address, keep, client_options);
    }

    Pair await_pair(std::size_t number) {
        run_until([&] { return accepted.size() >= number && connected.size() >= number; });
        return {accepted.at(number - 1), connected.at(number - 1)};
    }

    Listener listen_at(const std::string& address) {
        return server_session->listen(
            address, [this](const Endpoint& client) { accepted.emplace_back(client); }, server_options);
    }

    std::vector<std::string> log;
};

} // namespace

TEST_CASE_FIXTURE(RedialRig, "keep_connected hands over a new endpoint however the last one has ended") {
    client_options.private_data = "again";
    keep_connected(listen().address());
    const std::vector<std::function<void(const Pair&)>> endings{
        [](const Pair& pair) { pair.server.abort(); },
        [](const Pair& pair) { pair.server.close(); },
        [](const Pair& pair) { pair.client.abort(); },
        [](const Pair& pair) { pair.client.close(); },
    };
    std::size_t number = 1;
    for (const auto& end : endings) {
        const Pair pair = await_pair(number);
        check_works(pair);
        CHECK(pair.server.private_data() == "again");
        end(pair);
        await_pair(++number);
        CHECK(pair.client.closed.calls() == 1);
        CHECK(accepted.back().messages.empty());
    }
}

TEST_CASE_FIXTURE(RedialRig, "keep_connected does not wait for the last endpoint's messages to be read") {
    keep_connected(listen().address());
    const Pair first = await_pair(1);
    first.client.collect();
    first.client.pause();
    const Outcome flushed;
    first.server.send("kept");
    first.server.flush(flushed.completion());
    await(flushed);
    first.server.abort();
    await_pair(2);
    first.client.resume();
    await(first.client.closed);
    CHECK(first.client.messages == std::vector<std::string>{"kept"});
}

TEST_CASE_FIXTURE(RedialRig, "keep_connected waits for a server that is down, and logs that once") {
    const Listener listener = listen();
    const std::string address = listener.address();
    listener.close();
    keep_connected(address);
    poll_until([&] { return client_session->counters().connections_failed >= 3; });
    REQUIRE(log.size() == 1);
    CHECK_MESSAGE(contains(log.front(), "will try again: connect to " + address), log.front());
    listen_at(address);
    check_works(await_pair(1));
}

TEST_CASE_FIXTURE(RedialRig, "keep_connected goes on after a rejection, and after its callback has thrown") {
    const Listener listener = listen();
    int requests = 0;
    listener.on_request(
        [&](const Request& request) { ++requests == 1 ? request.reject("not yet") : request.accept(); });
    int calls = 0;
    const auto throw_once = [&](const Endpoint& /*server*/) {
        if (++calls == 1) throw Error(std::errc::io_error, "a slip");
    };
    client_session->keep_connected(listener.address(), throw_once, client_options);
    run_until([&] { return calls == 2; });
    REQUIRE(log.size() == 2);
    CHECK(contains(log.at(0), "not yet"));
    CHECK(contains(log.at(1), "a slip"));
}

TEST_CASE_FIXTURE(RedialRig, "a cancel ends keep_connected at any moment, and leaves the last endpoint alone") {
    const Listener listener = listen();
    std::size_t expected = 0;
    SUBCASE("at once") {
        keep_connected(listener.address()).cancel();
    }
    SUBCASE("in the handshake") {
        std::optional<Request> waiting;
        listener.on_request([&](const Request& request) { waiting = request; });
        const Attempt attempt = keep_connected(listener.address());
        run_until([&] { return waiting.has_value(); });
        attempt.cancel();
        waiting.value().accept();
    }
    SUBCASE("in its callback") {
        expected = 1;
        Attempt attempt;
        const auto keep_and_cancel = [&](const Endpoint& server) {
            attempt.cancel();
            connected.emplace_back(server);
        };
        attempt = client_session->keep_connected(listener.address(), keep_and_cancel, client_options);
        const Pair pair = await_pair(1);
        check_works(pair);
        pair.server.abort();
    }
    SUBCASE("by closing the session") {
        expected = 1;
        keep_connected(listener.address());
        await_pair(1).server.collect();
        bool is_closed = false;
        client_session->close([&] { is_closed = true; });
        run_until([&] { return is_closed; });
        check_error(thrown_by([&] { keep_connected(listener.address()); }), Errc::closed);
    }
    run_for(500ms);
    CHECK(connected.size() == expected);
    CHECK(log.empty());
}

TEST_CASE_FIXTURE(RedialRig, "keep_connected holds the loop until it is cancelled") {
    const Listener listener = listen();
    const std::string address = listener.address();
    listener.close();
    const Attempt attempt = keep_connected(address);
    run_until([&] { return !log.empty(); });
    CHECK(uv_run(&loop, UV_RUN_NOWAIT) != 0);
    attempt.cancel();
    CHECK(uv_run(&loop, UV_RUN_DEFAULT) == 0);
}

TEST_CASE_FIXTURE(RedialRig, "keep_connected throws for what no retry can cure") {
    for (const char* address : {"", "no port", ":7471", "localhost:0", "tcp://localhost:1"}) {
        check_error(thrown_by([&] { keep_connected(address); }), std::errc::invalid_argument, {"keep connected to"});
    }
    check_error(thrown_by([&] { client_session->keep_connected("localhost:1", {}); }), std::errc::invalid_argument);
    client_options.timeout = 0s;
    check_error(thrown_by([&] { keep_connected("localhost:1"); }), std::errc::invalid_argument, {"timeout"});
    CHECK(uv_run(&loop, UV_RUN_DEFAULT) == 0);
}

TEST_CASE_FIXTURE(CRig, "C: keep_connected hands over endpoints until it is cancelled") {
    const std::string address = listen().address();
    check_refused(uvrdma_keep_connected(session, "no port", nullptr, Log::on_endpoint, &log, nullptr), "port");
    check_refused(uvrdma_keep_connected(session, address.c_str(), nullptr, nullptr, &log, nullptr), "callback");
    uvrdma_attempt_t* attempt = nullptr;
    REQUIRE(uvrdma_keep_connected(session, address.c_str(), &c_client_options, Log::on_endpoint, &log, &attempt) == 0);
    for (std::size_t count = 1; count <= 2; ++count) {
        REQUIRE(next() == 0);
        run_until([&] { return accepted.size() == count; });
        if (count == 2) uvrdma_attempt_cancel(attempt);
        accepted.back().collect();
        REQUIRE(uvrdma_send(log.endpoint, "hello", 5, nullptr, nullptr) == 0);
        await_messages(accepted.back(), 1);
        uvrdma_close(log.endpoint, nullptr, nullptr);
        await(accepted.back().closed);
    }
    run_for(600ms);
    CHECK(log.statuses.empty());
}
