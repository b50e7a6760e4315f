#include "support/rig.hpp"

#include <uvrdma/coro.hpp>

using namespace test;

namespace {

using Place = std::optional<std::span<std::byte>>;

std::string text_of(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Lends the same memory for each message, and notes how each loan ends.
struct LendingRig : Rig {
    void lend(const Endpoint& endpoint) {
        endpoint.recv_into([this](std::size_t size) { return place(size); },
                           [this](const Error& error, std::span<std::byte> message) { take_back(error, message); });
    }

    Place place(std::size_t size) {
        asked.push_back(size);
        if (is_full) return std::nullopt;
        CHECK_FALSE(std::exchange(is_lent, true));
        on_lend();
        return arena;
    }

    void take_back(const Error& error, std::span<std::byte> message) {
        CHECK(std::exchange(is_lent, false));
        CHECK(message.data() == arena.data());
        if (error) {
            CHECK(message.size() == arena.size());
            failures.push_back(error);
        } else {
            messages.push_back(text_of(message));
        }
    }

    /// Runs the rest of the test once for each, and gives its size.
    std::size_t for_each_kind_of_message() {
        std::size_t size = 100;
        SUBCASE("small") {}
        SUBCASE("large") {
            size = MiB;
        }
        SUBCASE("plain") {
            drop_secret();
            server_options.protocol = client_options.protocol = Protocol::plain;
        }
        return size;
    }

    void await_count(std::size_t count) {
        run_until([&] { return messages.size() + failures.size() >= count; });
    }

    std::vector<std::byte> ordinary = std::vector<std::byte>(2 * MiB);
    std::span<std::byte> arena = ordinary;
    std::function<void()> on_lend = [] {};
    std::vector<std::size_t> asked;
    std::vector<std::string> messages;
    std::vector<Error> failures;
    bool is_full = false;
    bool is_lent = false;
};

coro::Task<> receive_in_turn(coro::Endpoint peer, std::vector<std::string>& messages) {
    std::string first(MiB, '.');
    std::string third(10, '.');
    auto one = peer.recv_into(borrow(first));
    auto two = peer.recv();
    auto three = peer.recv_into(borrow(third));
    messages.push_back(text_of(co_await one));
    messages.push_back(text_of(co_await two));
    messages.push_back(text_of(co_await three));
    static_cast<void>(peer.recv());
    messages.push_back(text_of(co_await peer.recv_into(borrow(first))));
    co_await peer.recv_into(borrow(third));
}

} // namespace

TEST_CASE_FIXTURE(LendingRig, "messages of every size land in the lent memory, in order") {
    const auto [server, client] = connect();
    Buffer allocated;
    Region region;
    SUBCASE("ordinary memory") {}
    SUBCASE("memory from allocate") {
        allocated = server_session->allocate(arena.size());
        arena = allocated.bytes();
    }
    SUBCASE("a region") {
        region = server_session->expose(ordinary, Access::read_write);
    }
    const std::vector<std::size_t> sizes{0, 1, 8 * KiB, 8 * KiB + 1, 5, 64 * KiB, 2 * MiB, 100 * KiB, 0, MiB + 3};
    std::vector<std::string> sent;
    for (const std::size_t size : sizes) client.send(sent.emplace_back(pattern(size, sent.size())));
    lend(server);
    CHECK(asked.empty());
    client.close();
    CHECK_SUCCESS(await(server.closed));
    CHECK(asked == sizes);
    CHECK((messages == sent));
    CHECK(failures.empty());
    CHECK(server.counters().messages_received == sizes.size());
    CHECK(server.counters().bytes_received == client.counters().bytes_sent);
}

TEST_CASE_FIXTURE(LendingRig, "lending nothing pauses, and the same message is asked for again after resume") {
    const std::size_t size = for_each_kind_of_message();
    const auto [server, client] = connect();
    is_full = true;
    lend(server);
    client.send(pattern(size));
    client.send("next");
    run_until([&] { return !asked.empty(); });
    run_for(50ms);
    CHECK(asked == std::vector{size});
    is_full = false;
    server.resume();
    await_count(2);
    CHECK(asked == std::vector<std::size_t>{size, size, 4});
    CHECK((messages == std::vector<std::string>{pattern(size), "next"}));
}

TEST_CASE_FIXTURE(LendingRig, "too little memory ends the connection with message_size, and comes back untouched") {
    const std::size_t size = for_each_kind_of_message();
    const auto [server, client] = connect();
    arena = arena.first(size - 1);
    lend(server);
    client.send(pattern(size));
    check_error(await(server.closed), std::errc::message_size, {"recv_into"});
    REQUIRE(failures.size() == 1);
    check_error(failures.front(), std::errc::message_size);
    CHECK((ordinary == std::vector<std::byte>(2 * MiB)));
}

TEST_CASE_FIXTURE(LendingRig, "a loan comes back once, before on_close, however the connection ends") {
    const Pair pair = connect();
    SUBCASE("this side aborts") {
        on_lend = [&] { pair.server.abort(); };
    }
    SUBCASE("this side closes") {
        on_lend = [&] { pair.server.close(); };
    }
    SUBCASE("its session closes") {
        on_lend = [&] { server_session->close(); };
    }
    SUBCASE("the peer aborts") {
        on_lend = [&] { pair.client.abort(); };
    }
    lend(pair.server);
    std::optional<std::size_t> failures_before_close;
    pair.server.on_close([&](const Error&) { failures_before_close = failures.size(); });
    pair.client.send(pattern(2 * MiB), [](const Error&) {});
    run_until([&] { return failures_before_close.has_value(); });
    CHECK(failures_before_close == 1);
    CHECK(asked.size() == 1);
    CHECK(messages.empty());
}

TEST_CASE_FIXTURE(LendingRig, "a pause holds a filled loan back, and the loan goes to its own callback after recv") {
    const Pair pair = connect();
    on_lend = [&] {
        pair.server.pause();
        pair.server.collect();
    };
    lend(pair.server);
    const Outcome sent;
    pair.client.send(pattern(MiB), sent.completion());
    pair.client.send("to recv");
    CHECK_SUCCESS(await(sent));
    run_for(20ms);
    CHECK(messages.empty());
    pair.server.resume();
    await_messages(pair.server, 1);
    CHECK((messages == std::vector{pattern(MiB)}));
    CHECK(pair.server.messages.front() == "to recv");
}

TEST_CASE_FIXTURE(LendingRig, "recv_into takes over from recv, even inside its callback or in mid-message") {
    const Pair pair = connect();
    SUBCASE("inside its callback") {
        pair.server.recv([&](Buffer) { lend(pair.server); });
        pair.client.send("to recv");
        pair.client.send(pattern(2 * MiB));
    }
    SUBCASE("in mid-message") {
        pair.server.recv([&](Buffer) { pair.server.pause(); });
        pair.client.send("to recv");
        pair.client.send(pattern(2 * MiB));
        run_until([&] { return pair.server.counters().messages_received == 1; });
        run_for(20ms);
        pair.server.resume();
        // The first turn begins the message, whose sender cannot answer within the same turn.
        uv_run(&loop, UV_RUN_NOWAIT);
        lend(pair.server);
    }
    await_count(1);
    CHECK((messages == std::vector{pattern(2 * MiB)}));
}

TEST_CASE_FIXTURE(LendingRig, "a session that is destroyed while it asks for memory calls nobody") {
    const Pair pair = connect();
    on_lend = [&] { server_session.reset(); };
    lend(pair.server);
    pair.client.send(pattern(MiB), [](const Error&) {});
    CHECK(await(pair.client.closed));
    CHECK(is_lent);
    CHECK((ordinary == std::vector<std::byte>(2 * MiB)));
}

TEST_CASE_FIXTURE(Rig, "recv_into needs both callbacks, and an Error from the first ends the connection") {
    const Pair pair = connect();
    const auto refuse = [](std::size_t) -> Place { throw Error(std::errc::bad_message, "not this"); };
    check_error(thrown_by([&] { pair.server.recv_into(refuse, {}); }), std::errc::invalid_argument);
    int calls = 0;
    pair.server.recv_into(refuse, [&](const Error&, std::span<std::byte>) { ++calls; });
    pair.client.send("anything");
    check_error(await(pair.server.closed), std::errc::bad_message);
    CHECK(calls == 0);
}

TEST_CASE_FIXTURE(Rig, "a coroutine's calls of recv and recv_into get their messages in turn") {
    const Pair pair = connect();
    std::vector<std::string> messages;
    const auto task = receive_in_turn(coro::Endpoint(pair.server), messages);
    const std::vector<std::string> sent{pattern(MiB), pattern(100 * KiB), "three", pattern(300 * KiB)};
    for (const std::string& message : sent) pair.client.send(message);
    pair.client.send("more than ten bytes");
    run_until([&] { return task.is_done(); });
    CHECK((messages == sent));
    check_error(task.error(), std::errc::message_size);
    CHECK_FALSE(pair.server.is_open());
}

TEST_CASE_FIXTURE(Rig, "dropping an unfinished recv_into of a coroutine aborts its endpoint") {
    const Pair pair = connect();
    const coro::Endpoint server(pair.server);
    std::string memory(10, '.');
    static_cast<void>(server.recv_into(borrow(memory)));
    CHECK_FALSE(server.is_open());
    CHECK(await(pair.client.closed));
}
