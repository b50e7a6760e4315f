// Coroutines leave no connection behind that the program cannot reach.

#include "support/coroutine_rig.hpp"

using namespace test;

namespace {

struct LeftoversRig : CoroutineRig {
    coro::Pending<coro::Endpoint> reach() const { return coro::connect(*client_session, address, client_options); }
    coro::Pending<coro::Endpoint> miss() const { return coro::connect(*client_session, "no port"); }

    /// Waits until `count` connections have come up, and have all ended again.
    void check_all_end(std::size_t count) {
        run_until([&] { return accepted.size() == count && client_session->endpoints().empty(); });
        for (const Side& side : accepted) CHECK(await(side.closed));
    }

    std::string address = listen().address();
};

struct Node {
    int number;
    std::optional<coro::Endpoint> endpoint;
};

coro::Task<std::vector<Node>> reach_nodes(const LeftoversRig& rig) {
    std::vector<Node> nodes(1);
    nodes[0].endpoint.emplace(co_await rig.reach());
    co_return nodes;
}

coro::Task<coro::Calls> reach_service(const LeftoversRig& rig) {
    co_return coro::Calls(co_await rig.reach());
}

coro::Task<coro::Endpoint> await_greeting(coro::Endpoint server) {
    co_await coro::with_timeout(server, 1ms, server.recv());
    co_return server;
}

coro::Task<coro::Endpoint> reach_and_greet(const LeftoversRig& rig) {
    const coro::Endpoint server = co_await rig.reach();
    co_return co_await await_greeting(server);
}

coro::Task<coro::Endpoint> pass_on(coro::Endpoint endpoint) {
    co_return endpoint;
}

} // namespace

TEST_CASE_FIXTURE(LeftoversRig, "a when_all that throws ends the connections of its other connects") {
    play([&]() -> coro::Task<> {
        std::vector<coro::Pending<coro::Endpoint>> connects;
        connects.push_back(reach());
        connects.push_back(miss());
        connects.push_back(reach());
        const Error of_list = co_await failure_of(coro::when_all(std::move(connects)));
        check_error(of_list, std::errc::invalid_argument);
        const Error of_arguments = co_await failure_of(coro::when_all(reach(), miss(), reach()));
        check_error(of_arguments, std::errc::invalid_argument);
    });
    check_all_end(4);
}

TEST_CASE_FIXTURE(LeftoversRig, "a when_all that throws ends the connections that its tasks have made") {
    const auto all = coro::when_all(reach_nodes(*this), reach_service(*this), reach_and_greet(*this));
    check_error(finish(all), std::errc::timed_out);
    check_all_end(3);
}

TEST_CASE_FIXTURE(LeftoversRig, "a connection that is left over unused tells of no lost work") {
    const auto log = std::make_shared<std::string>();
    client_session->on_log([log](std::string_view line) { *log += line; });
    CHECK(finish(coro::when_all(reach(), miss())));
    check_all_end(1);
    run_for(20ms);
    CHECK_MESSAGE(!contains(*log, "may not have arrived"), *log);
}

TEST_CASE_FIXTURE(LeftoversRig, "a when_all that throws ends a client that it has accepted") {
    const coro::Listener listener(*server_session, host + ":0", server_options);
    const auto all = coro::when_all(listener.accept(), miss());
    const Side client(dial(listener.address()).endpoint);
    CHECK(finish(all));
    CHECK(await(client.closed));
}

TEST_CASE_FIXTURE(LeftoversRig, "a when_all that throws spares the connections that the program can reach") {
    const Pair plain = connect();
    play([&]() -> coro::Task<> {
        const coro::Endpoint kept = co_await reach();
        auto streaming = pass_on(co_await reach());
        std::optional<coro::Endpoint> handle = co_await streaming;
        const Stream stream(*handle);
        auto last_handle = pass_on(*std::exchange(handle, std::nullopt));
        auto all = coro::when_all(pass_on(kept), pass_on(coro::Endpoint(plain.client)), std::move(last_handle), miss());
        const Error error = co_await failure_of(std::move(all));
        CHECK(error);
        CHECK(kept.is_open());
        CHECK(stream.endpoint().is_open());
    });
    CHECK(client_session->endpoints().size() == 3);
    for (const Endpoint& endpoint : client_session->endpoints()) CHECK(endpoint.is_open());
}

TEST_CASE_FIXTURE(LeftoversRig, "a connection that an exception leaves behind sends what is queued, and then fails") {
    client_session->on_log([](std::string_view /*of the unconfirmed send*/) {});
    const auto send_half = [&]() -> coro::Task<> {
        const coro::Endpoint server = co_await reach();
        while (accepted.empty()) co_await coro::sleep(server, 1ms);
        accepted[0].collect();
        accepted[0].send("never read");
        static_cast<void>(server.send(pattern(MiB)));
        throw Error(std::errc::io_error, "the other half is unreadable");
    };
    check_error(finish(send_half()), std::errc::io_error);
    check_all_end(1);
    CHECK((accepted[0].messages == std::vector{pattern(MiB)}));
}

TEST_CASE_FIXTURE(LeftoversRig, "a connection that nobody takes from a Pending or a Task is ended") {
    SUBCASE("dropped before it is up") {
        static_cast<void>(reach());
    }
    SUBCASE("dropped when it is up") {
        const auto attempt = reach();
        run_until([&] { return attempt.await_ready(); });
    }
    SUBCASE("in a task that is dropped") {
        static_cast<void>(reach_nodes(*this));
    }
    SUBCASE("in a when_all that is dropped") {
        static_cast<void>(coro::when_all(reach()));
    }
    check_all_end(1);
}
