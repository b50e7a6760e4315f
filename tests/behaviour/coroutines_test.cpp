#include "support/coroutine_rig.hpp"

using namespace test;

namespace {

coro::Task<> echo_all(coro::Endpoint peer, [[maybe_unused]] std::shared_ptr<int> token = {}) {
    while (true) co_await peer.send(co_await peer.recv());
}

coro::Task<> serve(Session& session, coro::Listener listener) {
    while (true) coro::spawn(session, echo_all(co_await listener.accept()));
}

coro::Task<std::string> ask(const coro::Endpoint& server, std::string text) {
    co_await server.send(text);
    co_return std::string((co_await server.recv()).text());
}

coro::Task<> ask_twice(Rig& rig, std::string address) {
    const coro::Endpoint server = co_await coro::connect(*rig.client_session, address, rig.client_options);
    const std::string first = co_await ask(server, "one");
    const std::string second = co_await ask(server, pattern(MiB));
    CHECK(first == "one");
    CHECK((second == pattern(MiB)));
    server.close();
    co_await server.closed();
}

coro::Task<> use_memory(coro::Endpoint owner, RemoteKey key) {
    co_await owner.write(key, "abcdefgh");
    auto head = owner.read(key.slice(0, 2));
    std::string tail(2, '.');
    auto filled = owner.read(key.slice(6, 2), borrow(tail));
    co_await filled;
    const Buffer first = co_await head;
    CHECK(std::string(first.text()) + tail == "abgh");
    const std::string zeros(8, '\0');
    co_await owner.write_and_notify(key, zeros, "cleared");
    co_await owner.flush();
    const std::uint64_t before_adding = co_await owner.fetch_add(key, 5);
    const std::uint64_t before_swapping = co_await owner.compare_swap(key, 5, 9);
    CHECK(before_adding == 0);
    CHECK(before_swapping == 5);
}

coro::Task<std::string> receive(coro::Endpoint peer) {
    co_return std::string((co_await peer.recv()).text());
}

coro::Task<> dislike(coro::Endpoint peer) {
    co_await receive(peer);
    throw Error(std::errc::bad_message, "not this");
}

coro::Task<> wait_on(coro::Task<> inner) {
    co_await inner;
}

} // namespace

TEST_CASE_FIXTURE(CoroutineRig, "connect, accept, send and recv can be awaited") {
    const coro::Listener listener(*server_session, host + ":0", server_options);
    const auto server = serve(*server_session, listener);
    CHECK_SUCCESS(finish(ask_twice(*this, listener.address())));
    listener.close();
    CHECK_FALSE(server.is_done()); // never inside the call
    check_error(finish(server), Errc::closed, {"listener"});
    check_error(finish(ask_twice(*this, "no port")), std::errc::invalid_argument);
}

TEST_CASE_FIXTURE(CoroutineRig, "reads, writes and atomics can be awaited, several at once") {
    const Pair pair = connect();
    std::array<std::uint64_t, 1> memory{};
    const Region region = server_session->expose(memory, Access::read_write);
    const Error error = finish(use_memory(coro::Endpoint(pair.client), region.key(pair.server)));
    if (!setting().has_atomics()) {
        check_error(error, std::errc::not_supported);
        return;
    }
    CHECK_SUCCESS(error);
    CHECK(memory[0] == 9);
}

TEST_CASE_FIXTURE(CoroutineRig, "closing an endpoint resumes all its waiters with an error") {
    const Pair pair = connect();
    const coro::Endpoint own(pair.server);
    const auto first = receive(own);
    const auto second = receive(own);
    const auto end = own.closed();
    bool is_graceful = true;
    SUBCASE("by this side") {
        own.close();
    }
    SUBCASE("by the peer") {
        pair.client.close();
    }
    SUBCASE("by the session") {
        server_session->close();
    }
    SUBCASE("by an abort") {
        own.abort();
        is_graceful = false;
    }
    for (const Error& error : {finish(first), finish(second), finish(receive(own))}) {
        if (is_graceful) {
            check_error(error, Errc::closed);
        } else {
            check_error(error, std::errc::connection_aborted);
        }
    }
    CHECK(!finish(end) == is_graceful);
}

TEST_CASE_FIXTURE(CoroutineRig, "on_close stays the user's, and follows the coroutines that wait") {
    const Pair pair = connect();
    const coro::Endpoint own(pair.server);
    const coro::Endpoint other(pair.client);
    const auto receiver = receive(own);
    std::optional<bool> was_resumed;
    own.on_close([&](const Error&) { was_resumed = receiver.is_done(); });
    other.close();
    CHECK_SUCCESS(await(pair.client.closed)); // it was set before the coroutines took the endpoint
    run_until([&] { return was_resumed.has_value(); });
    CHECK(was_resumed == true);
}

TEST_CASE_FIXTURE(CoroutineRig, "waiters get messages in order, and one that was dropped loses none") {
    const Pair pair = connect();
    const coro::Endpoint own(pair.server);
    static_cast<void>(own.recv());
    for (const char* text : {"1", "2", "3"}) pair.client.send(text);
    pair.client.close();
    run_for(100ms);
    const std::array tasks{receive(own), receive(own), receive(own)};
    std::string all;
    for (const auto& task : tasks) all += finish(task) ? "?" : task.await_resume();
    CHECK(all == "123");
}

TEST_CASE_FIXTURE(CoroutineRig, "an Error that ends a detached coroutine aborts its endpoint, and nothing else") {
    const Pair pair = connect();
    dislike(coro::Endpoint(pair.server)).detach();
    pair.client.send("this");
    CHECK(await(pair.client.closed));
    check_works(connect());
}

TEST_CASE_FIXTURE(CoroutineRig, "destroying the session frees the coroutines that wait") {
    auto token = std::make_shared<int>();
    const std::weak_ptr<int> watch = token;
    std::optional task = wait_on(echo_all(coro::Endpoint(connect().server), std::move(token)));
    SUBCASE("detached") {
        task.reset();
    }
    SUBCASE("held") {}
    CHECK_FALSE(watch.expired());
    server_session.reset();
    task.reset();
    CHECK(watch.expired());
}
