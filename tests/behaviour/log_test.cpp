// A failure that no callback hears of goes to `on_log`.

#include "support/subscriber.hpp"

#include <uvrdma/coro.hpp>

#include <algorithm>

using namespace test;

namespace {

struct LogRig : Rig {
    LogRig() { keep_logs(); }

    void keep_logs() {
        for (Session* session : {server_session.get(), client_session.get()}) {
            session->on_log([log = log](std::string_view line) { log->emplace_back(line); });
        }
    }

    std::ptrdiff_t lines_with(const std::string& part) const {
        return std::ranges::count_if(*log, [&](const std::string& line) { return contains(line, part); });
    }

    void check_logged_once(const std::string& part) {
        run_until([&] { return lines_with(part) > 0; }, 20s);
        run_for(20ms);
        CHECK(lines_with(part) == 1);
    }

    std::shared_ptr<std::vector<std::string>> log = std::make_shared<std::vector<std::string>>();
};

Error objection() {
    return {std::errc::bad_message, "an objection"};
}

coro::Task<> call(Session& session, std::string address) {
    co_await coro::connect(session, address);
}

coro::Task<> greet(coro::Endpoint peer) {
    co_await peer.recv();
    co_await peer.send("hello");
}

coro::Task<> greet_all(Session& session, coro::Listener listener) {
    while (true) coro::spawn(session, greet(co_await listener.accept()));
}

coro::Task<> object_to(coro::Endpoint peer) {
    co_await peer.recv();
    throw objection();
}

} // namespace

TEST_CASE_FIXTURE(LogRig, "the Error of a coroutine whose connect fails is logged") {
    SUBCASE("detached") {
        call(*client_session, "no port").detach();
    }
    SUBCASE("spawned") {
        coro::spawn(*client_session, call(*client_session, "no port"));
    }
    SUBCASE("with the Pending dropped") {
        static_cast<void>(coro::connect(*client_session, "no port"));
    }
    check_logged_once("no port");
}

TEST_CASE_FIXTURE(LogRig, "an Error that a callback throws is logged") {
    const auto object = [](const auto&...) { throw objection(); };
    SUBCASE("connect, after a success") {
        client_session->connect(listen().address(), object, client_options);
    }
    SUBCASE("connect, after a failure") {
        client_session->connect("no port", object, client_options);
    }
    SUBCASE("on_request") {
        const Listener listener = listen();
        listener.on_request(object);
        CHECK(dial(listener.address()).error);
    }
    SUBCASE("on_close") {
        const Pair pair = connect();
        pair.client.on_close(object);
        pair.client.close();
    }
    check_logged_once("an objection");
}

TEST_CASE_FIXTURE(LogRig, "a send with no callback is logged if it comes too late") {
    SUBCASE("on an endpoint") {
        const Pair pair = connect();
        pair.client.close();
        CHECK_SUCCESS(await(pair.client.closed));
        pair.client.send("too late");
    }
    SUBCASE("on a group") {
        drop_secret();
        keep_logs();
        const Subscriber member(*this, server_session->join(own_group(), {.network_interface = host}));
        member.leave();
        CHECK_SUCCESS(await(member.closed));
        member.send("too late");
    }
    check_logged_once("send to ");
}

TEST_CASE_FIXTURE(LogRig, "an accept loop that spawns outlives a client that came and went") {
    const coro::Listener listener(*server_session, host + ":0", server_options);
    dial(listener.address()).endpoint.abort();
    run_for(200ms);
    const auto server = greet_all(*server_session, listener);

    Side client(dial(listener.address()).endpoint);
    client.collect();
    client.send("anyone there?");
    await_messages(client, 1);
    CHECK_FALSE(server.is_done());
}

TEST_CASE_FIXTURE(LogRig, "an Error that ends a spawned coroutine is logged, and aborts its endpoint alone") {
    const Pair pair = connect();
    coro::spawn(*server_session, object_to(coro::Endpoint(pair.server)));
    pair.client.send("this");
    CHECK(await(pair.client.closed));
    check_logged_once("an objection");
    check_works(connect());
}
