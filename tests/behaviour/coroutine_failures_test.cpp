// A task's failure ends the connection that it concerns, and no other.

#include "support/rig.hpp"

#include <uvrdma/coro_calls.hpp>

using namespace test;

namespace {

Error own_error() {
    return {std::errc::bad_message, "an objection"};
}

coro::Task<coro::Endpoint> open_to(Session& session, std::string address, Options options) {
    co_return co_await coro::connect(session, address, options);
}

/// The server's session has a client, and a connection of its own to a backend, which echoes.
struct ProxyRig : Rig {
    ProxyRig() {
        for (Session* session : {server_session.get(), client_session.get()}) {
            session->on_log([lines = log](std::string_view line) { *lines += std::string(line) + '\n'; });
        }
    }

    coro::Endpoint open_backend() {
        const auto echo = [](const Endpoint& peer) {
            peer.recv([peer](Buffer message) { peer.send(std::move(message)); });
        };
        const auto task = open_to(*server_session, client_session->listen(host + ":0", echo, client_options).address(),
                                  server_options);
        run_until([&] { return task.is_done(); });
        return task.await_resume();
    }

    void spawn(coro::Task<> task) { coro::spawn(*server_session, std::move(task)); }
    void await_line(const std::string& part) {
        run_until([&] { return contains(*log, part); });
    }
    void check_only_client_ends() {
        CHECK(await(pair.client.closed));
        CHECK(contains(*log, await(pair.server.closed).message()));
        CHECK(backend.is_open());
    }

    std::shared_ptr<std::string> log = std::make_shared<std::string>();
    Pair pair = connect();
    coro::Endpoint client{pair.server};
    coro::Endpoint backend = open_backend();
};

coro::Task<> consult(coro::Endpoint peer) {
    co_await peer.send("question");
    co_await peer.recv();
}

coro::Task<> object_later(Session& session) {
    co_await coro::sleep(session, 1ms);
    throw own_error();
}

/// Each ends in an `Error`.
coro::Task<> fail_in_way(int way, Session& session, const coro::Endpoint& backend) {
    if (way == 0) co_await coro::sleep(session, 1ms);
    if (way == 1) co_await coro::with_timeout(session, 1ms, coro::sleep(session, 1h));
    if (way == 2) co_await coro::when_all(consult(backend), object_later(session));
    if (way == 3) co_await object_later(session);
    if (way == 4) co_await coro::connect(session, "no port");
    if (way == 5) co_await consult(backend);
    if (way == 6) co_await coro::with_timeout(backend, 1ms, backend.recv());
    if (way == 7) co_await backend.write(RemoteKey(0, 1, 1), "too long");
    throw own_error();
}
constexpr int way_count = 9;

coro::Task<> serve_argument(int way, Session& session, coro::Endpoint backend, coro::Endpoint /*client*/) {
    co_await fail_in_way(way, session, backend);
}

coro::Task<> serve_member(int way, ProxyRig& rig) {
    co_await rig.client.recv();
    co_await fail_in_way(way, *rig.server_session, rig.backend);
}

} // namespace

TEST_CASE("a task that fails aborts the client among its arguments, whatever it has awaited") {
    for (int way = 0; way < way_count; ++way) {
        CAPTURE(way);
        ProxyRig rig;
        rig.spawn(serve_argument(way, *rig.server_session, rig.backend, rig.client));
        rig.check_only_client_ends();
    }
}

TEST_CASE("a task that fails aborts the client that it has received from, whatever it has awaited since") {
    for (int way = 0; way < way_count; ++way) {
        CAPTURE(way);
        ProxyRig rig;
        serve_member(way, rig).detach();
        rig.pair.client.send("request");
        rig.check_only_client_ends();
    }
}

TEST_CASE_FIXTURE(ProxyRig, "a server is no client, also if it came from the connect that takes a callback") {
    backend = coro::Endpoint(connect().client);
    spawn(serve_argument(0, *server_session, backend, client));
    check_only_client_ends();
}

TEST_CASE_FIXTURE(ProxyRig, "of two clients among its arguments, a task serves the one that it receives from") {
    const coro::Endpoint follower(connect().server);
    const auto replicate = [](coro::Endpoint to, coro::Endpoint from) -> coro::Task<> {
        co_await to.send(co_await from.recv());
        throw own_error();
    };
    spawn(replicate(follower, client));
    pair.client.send("entry");
    check_only_client_ends();
    CHECK(follower.is_open());
}

TEST_CASE_FIXTURE(ProxyRig, "a task counts what it awaits, also if that has finished already") {
    coro::Pending<Buffer> request = client.recv();
    pair.client.send("request");
    run_until([&] { return request.await_ready(); });
    const auto serve = [&]() -> coro::Task<> {
        co_await request;
        throw own_error();
    };
    spawn(serve());
    check_only_client_ends();
}

TEST_CASE_FIXTURE(ProxyRig, "a task that treats several clients alike aborts only one whose operation fails") {
    const Pair second = connect();
    const coro::Endpoint other(second.server);
    const auto gather_replies = [&]() -> coro::Task<> {
        co_await coro::when_all(other.recv(), coro::with_timeout(client, 1ms, client.recv()));
    };
    const auto broadcast = [&]() -> coro::Task<> {
        co_await other.send("news");
        co_await client.send("news");
        throw own_error();
    };
    spawn(broadcast());
    await_line("an objection");
    CHECK(client.is_open());
    second.client.send("reply");
    spawn(gather_replies());
    check_only_client_ends();
    CHECK(other.is_open());
}

TEST_CASE_FIXTURE(ProxyRig, "a task with no client aborts a connection that it reads, and not one that it only feeds") {
    const auto feed = [](coro::Endpoint peer) -> coro::Task<> {
        co_await peer.send("entry");
        throw own_error();
    };
    spawn(feed(backend));
    await_line("an objection");
    CHECK(backend.is_open());
    spawn(fail_in_way(5, *server_session, backend));
    run_until([&] { return !backend.is_open(); });
    CHECK(client.is_open());
}

TEST_CASE_FIXTURE(ProxyRig, "a call that fails a task ends that task's client, and not the shared connection") {
    const Pair shared = connect();
    Calls(shared.client).serve([kept = std::vector<Call>()](const Call& call) mutable { kept.push_back(call); });
    const coro::Calls calls{coro::Endpoint(shared.server)};
    const auto only_call = [](coro::Calls on, coro::Endpoint same) -> coro::Task<> {
        co_await same.flush();
        co_await coro::with_timeout(same, 2ms, on.call(1, {}));
    };
    spawn(only_call(calls, calls.endpoint()));
    await_line("timed out after 2 ms");
    CHECK(client.is_open());
    const auto serve = [](coro::Calls on, coro::Endpoint /*client*/) -> coro::Task<> {
        co_await on.call(1, {}, {.timeout = 1ms});
    };
    spawn(serve(calls, client));
    check_only_client_ends();
    CHECK(shared.server.is_open());
}

TEST_CASE_FIXTURE(ProxyRig, "a task that serves a call fails only that call") {
    const auto handle = [](Call /*call*/, coro::Endpoint to) -> coro::Task<> {
        co_await consult(to);
        throw own_error();
    };
    Calls(pair.server).serve([&](const Call& call) { spawn(handle(call, backend)); });
    const Outcome answer;
    Calls(pair.client).call(1, {}, answer.read_completion());
    check_error(await(answer), std::errc::io_error);
    CHECK(backend.is_open());
    CHECK(pair.server.is_open());
}

TEST_CASE_FIXTURE(ProxyRig, "a task that fails ends a connection that it has made for itself") {
    const std::string address = client_session
                                    ->listen(
                                        host + ":0", [](const Endpoint&) {}, client_options)
                                    .address();
    const auto serve = [&](coro::Endpoint /*client*/) -> coro::Task<> {
        const coro::Endpoint own = co_await coro::connect(*server_session, address, server_options);
        throw own_error();
    };
    spawn(serve(client));
    check_only_client_ends();
    run_until([&] { return server_session->endpoints().size() == 1; });
}

TEST_CASE_FIXTURE(ProxyRig, "an accept loop that ends with its listener spares the client that it has greeted") {
    const coro::Listener listener(*server_session, host + ":0", server_options);
    std::vector<coro::Endpoint> greeted;
    const auto greet_all = [&]() -> coro::Task<> {
        while (true) {
            const coro::Endpoint next = co_await listener.accept();
            co_await next.send("welcome");
            greeted.push_back(next);
        }
    };
    spawn(greet_all());
    CHECK_SUCCESS(dial(listener.address()).error);
    run_until([&] { return !greeted.empty(); });
    listener.close();
    await_line("the listener is closed");
    CHECK(greeted[0].is_open());
}

TEST_CASE_FIXTURE(ProxyRig, "a task that fails lets a close that is under way finish") {
    const auto say_goodbye = [](coro::Endpoint peer) -> coro::Task<> {
        static_cast<void>(peer.send(pattern(MiB)));
        peer.close();
        throw own_error();
        co_return;
    };
    pair.client.collect();
    spawn(say_goodbye(client));
    CHECK_SUCCESS(await(pair.client.closed));
    CHECK(pair.client.messages.size() == 1);
}

TEST_CASE_FIXTURE(ProxyRig, "the Error of a detached task that has only slept goes to its session's log") {
    object_later(*server_session).detach();
    await_line("an objection");
    CHECK(client.is_open());
}
