// A program that sets no `on_log` hears of lost work on standard error, and of nothing else.

#include "support/c_rig.hpp"
#include "support/environment.hpp"
#include "support/standard_error.hpp"

#include <uvrdma/calls.hpp>
#include <uvrdma/coro.hpp>

#include <algorithm>
#include <csignal>

using namespace test;

namespace {

struct DefaultLog {
    ScopedVariable level{"UVRDMA_LOG", ""};
};

/// Its client has no `on_close`. Its server has an `on_log`, and so prints nothing.
struct SilenceRig : DefaultLog, CRig {
    SilenceRig() {
        server_session->on_log([](std::string_view) {});
    }
    ~SilenceRig() {
        if (client_session) client_session->on_log([](std::string_view) {}); // its end may use up a line
    }

    /// Waits until the process may print `needed` more lines. Each test here asks for all that it prints.
    static void await_room_for_lines(int needed = 1) {
        static int lines_left = 10;
        if (lines_left < needed) {
            uv_sleep(1001);
            lines_left = 10;
        }
        lines_left -= needed;
    }

    Pair connect_unwatched(int expected_lines = 1) {
        await_room_for_lines(expected_lines);
        const Pair pair = connect();
        pair.client.on_close({});
        return pair;
    }

    void break_connection(const Pair& pair) {
        pair.server.abort();
        await_end_of_clients();
    }

    void await_end_of_clients() {
        run_until([&] { return client_session->endpoints().empty(); });
    }

    std::ptrdiff_t lines() { return std::ranges::count(output.text(), '\n'); }

    void check_one_line(const std::string& part) {
        CHECK_MESSAGE(lines() == 1, output.text());
        CHECK_MESSAGE(output.text().starts_with("uvrdma: "), output.text());
        CHECK_MESSAGE(contains(output.text(), part), output.text());
    }

    CapturedStandardError output;
};

coro::Task<> receive_until_closed(coro::Endpoint peer) {
    while (true) co_await peer.recv();
}

coro::Task<> send_one_message(coro::Endpoint peer) {
    co_await peer.send("too late");
}

coro::Task<> fail_at_once() {
    throw Error(std::errc::bad_message, "an objection");
    co_return;
}

} // namespace

TEST_CASE_FIXTURE(SilenceRig, "a failure with unconfirmed work prints one line, although every callback succeeded") {
    const Pair pair = connect_unwatched();
    std::string memory(8, '.');
    const Region region = server_session->expose(memory, Access::write);
    const Outcome done;
    SUBCASE("a send") {
        pair.client.send("perhaps lost", done.completion());
    }
    SUBCASE("a write") {
        pair.client.write(region.key(pair.server), "12345678", done.completion());
    }
    SUBCASE("a send behind a flush") {
        pair.client.flush(done.completion());
        pair.client.send("perhaps lost");
    }
    CHECK_SUCCESS(await(done));
    CHECK(pair.client.has_unconfirmed_work());
    break_connection(pair);
    check_one_line("may not have arrived");
}

TEST_CASE_FIXTURE(SilenceRig, "a layer's own on_close does not hide lost work") {
    const Pair pair = connect_unwatched();
    SUBCASE("a coroutine") {
        static_cast<void>(coro::Endpoint(pair.client).send("perhaps lost"));
    }
    SUBCASE("a stream") {
        Stream(pair.client).write("perhaps lost");
    }
    SUBCASE("calls") {
        pair.client.send("perhaps lost");
        const Calls calls(pair.client);
    }
    run_for(10ms);
    break_connection(pair);
    check_one_line("may not have arrived");
}

TEST_CASE_FIXTURE(SilenceRig, "C: a close with no callback for its status does not hide lost work") {
    await_room_for_lines();
    Side& client = be_called();
    client.pause();
    const std::string large = pattern(MiB);
    REQUIRE(uvrdma_send(log.endpoint, large.data(), large.size(), nullptr, nullptr) == 0);
    uvrdma_stream_t stream{};
    SUBCASE("of an endpoint") {
        uvrdma_close(log.endpoint, nullptr, nullptr);
    }
    SUBCASE("of a stream") {
        REQUIRE(uvrdma_stream_init(&stream, log.endpoint) == 0);
        uvrdma_stream_close(&stream, [](uvrdma_stream_t*) {});
    }
    client.abort();
    run_until([&] { return lines() > 0; });
    check_one_line("may not have arrived");
}

TEST_CASE_FIXTURE(SilenceRig, "refused sends print one line between them") {
    client_options.max_queued_bytes = MiB;
    const Pair pair = connect_unwatched();
    pair.server.collect();
    for (int count = 0; count < 20; ++count) pair.client.send(pattern(MiB));
    await_end_of_clients();
    CHECK_MESSAGE(lines() == 1, output.text());
    CHECK_MESSAGE(contains(output.text(), "max_queued_bytes"), output.text());
}

TEST_CASE_FIXTURE(SilenceRig, "destroying a session with unconfirmed work prints one line") {
    connect_unwatched().client.send("perhaps lost");
    client_session.reset();
    check_one_line("session was destroyed");
}

TEST_CASE_FIXTURE(SilenceRig, "an Error that escapes prints one line, as plain text") {
    const Pair pair = connect_unwatched();
    pair.client.recv([](Buffer message) { throw Error(std::errc::bad_message, std::string(message.text())); });
    pair.client.send("perhaps lost");
    pair.server.send("two\nlines\x1b[2J");
    await_end_of_clients();
    check_one_line("two?lines?[2J");
}

TEST_CASE_FIXTURE(SilenceRig, "an Error of a Task or a Pending that nobody asks for prints one line") {
    const Pair pair = connect_unwatched();
    SUBCASE("a Task") {
        static_cast<void>(fail_at_once());
        check_one_line("an objection");
    }
    SUBCASE("a Pending") {
        {
            const coro::Pending<> write = coro::Endpoint(pair.client).write(RemoteKey(0, 1, 1), "too long");
            run_until([&] { return write.await_ready(); });
        }
        check_one_line("write to ");
    }
    SUBCASE("a Task whose send finds the endpoint closed") {
        pair.client.close();
        {
            const coro::Task<> sender = send_one_message(coro::Endpoint(pair.client));
            run_until([&] { return sender.is_done(); });
        }
        check_one_line("closed");
    }
    SUBCASE("a Pending with a result, which finds the endpoint closed") {
        pair.client.close();
        {
            const coro::Pending<Buffer> read = coro::Endpoint(pair.client).read(RemoteKey(0, 1, 1));
            run_until([&] { return read.await_ready(); });
        }
        check_one_line("closed");
    }
}

TEST_CASE_FIXTURE(SilenceRig, "nothing is printed when no work is lost, or when someone has heard") {
    const Pair pair = connect_unwatched();
    pair.server.collect();
    std::string memory(8, '.');
    const Region region = server_session->expose(memory, Access::read_write);
    const Outcome done;
    SUBCASE("a graceful close") {
        pair.client.send("arrives");
        pair.client.close();
        await_end_of_clients();
    }
    SUBCASE("a failure after a flush") {
        pair.client.send(pattern(300 * KiB));
        pair.client.send("arrives");
        pair.client.flush(done.completion());
        CHECK_SUCCESS(await(done));
        break_connection(pair);
    }
    SUBCASE("a failure after a read behind the write") {
        pair.client.write(region.key(pair.server), "12345678");
        pair.client.read(region.key(pair.server), done.read_completion());
        CHECK_SUCCESS(await(done));
        break_connection(pair);
    }
    SUBCASE("a failure that on_close gets") {
        pair.client.on_close(done.completion());
        pair.client.send("perhaps lost");
        break_connection(pair);
    }
    SUBCASE("a spawned task that receives until the close") {
        coro::spawn(*client_session, receive_until_closed(coro::Endpoint(pair.client)));
        pair.server.close();
        await_end_of_clients();
    }
    SUBCASE("a Task whose error was read") {
        CHECK(fail_at_once().error());
    }
    SUBCASE("a failed handshake") {
        drop_clients_secret();
        server_session->on_log({});
        client_options.protocol = Protocol::plain;
        CHECK(dial(listen().address()).error);
    }
    CHECK(output.text() == "");
}

TEST_CASE_FIXTURE(SilenceRig, "at most ten lines go out in a second, and the next one counts the rest") {
    await_room_for_lines(10);
    const auto began = std::chrono::steady_clock::now();
    for (int count = 0; count < 50; ++count) client_session->log("a line");
    const auto seconds_begun = 1 + (std::chrono::steady_clock::now() - began) / 1s;
    const std::ptrdiff_t printed = lines();
    CHECK((printed >= 10 && printed <= 10 * seconds_begun));
    await_room_for_lines();
    client_session->log("the last line");
    CHECK_MESSAGE(contains(output.text(), "the last line ("), output.text());
}

TEST_CASE_FIXTURE(SilenceRig, "a line raises no SIGPIPE") {
    await_room_for_lines();
    static volatile std::sig_atomic_t signals = 0;
    const auto former = std::signal(SIGPIPE, [](int) { signals = 1; });
    output.lose_reader();
    client_session->log("to nobody");
    static_cast<void>(std::signal(SIGPIPE, former));
    CHECK(signals == 0);
}

TEST_CASE_FIXTURE(SilenceRig, "UVRDMA_LOG chooses the lines") {
    const auto choose = [this](const char* word) {
        const ScopedVariable variable("UVRDMA_LOG", word);
        client_session = std::make_unique<Session>(&loop, with_test_secret());
    };
    SUBCASE("off") {
        choose(" Off\r");
        const Pair pair = connect_unwatched();
        pair.client.send("perhaps lost");
        break_connection(pair);
        CHECK(output.text() == "");
    }
    SUBCASE("info") {
        choose("info");
        const Pair pair = connect_unwatched(2);
        check_one_line(std::string("open on ") + to_string(pair.client.transport()));
        CHECK(contains(output.text(), pair.client.fallback_reason()));
        pair.server.collect();
        pair.client.send("12345");
        pair.client.close();
        await_end_of_clients();
        CHECK(lines() == 2);
        CHECK_MESSAGE(contains(output.text(), "closed after 5 bytes sent"), output.text());
    }
    SUBCASE("another word") {
        check_error(thrown_by([&] { choose("loud"); }), std::errc::invalid_argument,
                    {"UVRDMA_LOG", "off, error or info"});
    }
}
