#include "support/rig.hpp"

#include <uvrdma/coro.hpp>

#include <random>

using namespace test;

namespace {

template <class... Parts>
concept SendsWithoutCallback = requires(Endpoint peer, Parts... parts) {
    peer.send(gather(parts...));
};

template <class... Parts>
concept WritesWithoutCallback = requires(Endpoint peer, RemoteKey key, Parts... parts) {
    peer.write(key, gather(parts...));
};

using Loan = Borrowed<const std::byte>;
static_assert(SendsWithoutCallback<std::string, std::string_view> && SendsWithoutCallback<std::vector<std::string>>);
static_assert(!SendsWithoutCallback<std::string, Loan> && !SendsWithoutCallback<std::vector<Loan>>);
static_assert(WritesWithoutCallback<std::string, std::string> && !WritesWithoutCallback<Loan, std::string>);

/// Cuts `whole` at random, and passes each part in a random way. `allocated` has the same bytes.
std::vector<Payload> cut_up(std::string_view whole, const Buffer& allocated, std::mt19937& random) {
    std::vector<Payload> parts;
    for (std::size_t offset = 0; offset < whole.size();) {
        const std::string_view part = whole.substr(offset, random() % (std::size_t{1} << (random() % 19)));
        switch (random() % 4) {
        case 0: parts.emplace_back(part); break;
        case 1: parts.emplace_back(std::string(part)); break;
        case 2: parts.emplace_back(borrow(part)); break;
        default: parts.emplace_back(borrow(allocated.bytes().subspan(offset, part.size())));
        }
        offset += part.size();
    }
    return parts;
}

coro::Task<> send_and_write(coro::Endpoint peer, RemoteKey key, const std::string& body) {
    co_await peer.send(gather("head", borrow(body), std::string("tail")));
    co_await peer.write(key, gather("12", "34"));
    co_await peer.write_and_notify(key.slice(4, 1 + body.size()), gather("5", borrow(body)), "written");
}

} // namespace

TEST_CASE_FIXTURE(Rig, "a gather is one message, whose parts are copied, owned or borrowed") {
    const auto [server, client] = connect();
    server.collect();
    for (const std::size_t size : {std::size_t{0}, std::size_t{10}, 3 * KiB, 20 * KiB, 64 * KiB, MiB + 1}) {
        CAPTURE(size);
        std::string copied = pattern(size, 1);
        const std::string lent = pattern(size, 2);
        const Outcome sent;
        client.send(gather("literal", copied, borrow(lent), "", pattern(size, 3)), sent.completion());
        copied.assign(size, '?');
        CHECK_SUCCESS(await(sent));
        await_messages(server, 1);
        CHECK((server.messages.front() == "literal" + pattern(size, 1) + lent + pattern(size, 3)));
        server.messages.clear();
    }
    CHECK(client.counters().messages_sent == 6);
    CHECK(client.counters().bytes_sent == server.counters().bytes_received);
    CHECK(client.queued_bytes() == 0);
}

TEST_CASE_FIXTURE(Rig, "a gather takes a list of any length, and leaves alone one that is not moved") {
    const auto [server, client] = connect();
    server.collect();
    const std::string whole = pattern(2000 * 1500);
    std::vector<std::string> pages;
    for (std::size_t offset = 0; offset < whole.size(); offset += 1500) pages.push_back(whole.substr(offset, 1500));
    client.send(gather(pages));
    client.send(gather(std::span(pages).first(2)));
    client.send(gather(std::move(pages)));
    client.send(gather(std::vector<std::string>()));
    client.send(gather());
    await_messages(server, 5);
    CHECK((server.messages == std::vector<std::string>{whole, whole.substr(0, 3000), whole, "", ""}));
}

TEST_CASE_FIXTURE(Rig, "random gathers are sent and written whole") {
    const auto [server, client] = connect();
    server.collect();
    std::string memory(700 * KiB, '.');
    const Region region = server_session->expose(memory, Access::write);
    Buffer allocated = client_session->allocate(memory.size());
    for (std::uint32_t seed = 0; seed < setting().scaled(60, 8); ++seed) {
        CAPTURE(seed);
        std::mt19937 random(seed);
        const std::string whole = pattern(random() % memory.size(), seed);
        fill_pattern(allocated.bytes().first(whole.size()), seed);
        const Outcome written;
        const Outcome sent;
        client.write(region.key(server), gather(cut_up(whole, allocated, random)), written.completion());
        client.send(gather(cut_up(whole, allocated, random)), sent.completion());
        await_messages(server, 1);
        CHECK((server.messages.front() == whole));
        CHECK(memory.starts_with(whole));
        CHECK_SUCCESS(await(written));
        CHECK_SUCCESS(await(sent));
        server.messages.clear();
    }
    CHECK(client.counters().bytes_written == client.counters().bytes_sent);
}

TEST_CASE_FIXTURE(Rig, "a borrowed part of a list with no callback is copied") {
    const auto [server, client] = connect();
    std::string body = pattern(100 * KiB);
    std::vector<Payload> parts;
    parts.emplace_back(std::string_view("head"));
    parts.emplace_back(borrow(body));
    client.send(gather(std::move(parts)));
    body.assign(body.size(), '?');
    server.collect();
    await_messages(server, 1);
    CHECK((server.messages.front() == "head" + pattern(100 * KiB)));
}

TEST_CASE_FIXTURE(Rig, "a gather is admitted or refused whole") {
    server_options.max_message_size = 100 * KiB;
    client_options.max_queued_bytes = 1;
    const auto [server, client] = connect();
    server.collect();
    std::string memory(10, '.');
    const Region region = server_session->expose(memory, Access::write);
    const std::string body = pattern(100 * KiB - 4);
    const Outcome too_long;
    const Outcome too_wide;
    const Outcome admitted;
    const Outcome no_room;
    client.send(gather("head!", borrow(body)), too_long.completion());
    client.write_and_notify(region.key(server), gather("123456", "78901"), "notice", too_wide.completion());
    client.send("oldest", [](const Error&) {});
    client.send(gather("head", borrow(body)), admitted.completion());
    client.send(gather("next", borrow(body)), no_room.completion());
    check_error(await(too_long), std::errc::message_size, {"max_message_size"});
    check_error(await(too_wide), std::errc::result_out_of_range);
    check_error(await(no_room), std::errc::no_buffer_space);
    CHECK_SUCCESS(await(admitted));
    client.close();
    CHECK_SUCCESS(await(server.closed));
    CHECK((server.messages == std::vector<std::string>{"oldest", "head" + body}));
    CHECK(memory == std::string(10, '.'));
}

TEST_CASE_FIXTURE(Rig, "on the plain protocol, a gather is one message too") {
    server_options.receive_size = 100 * KiB;
    server_options.receive_count = 4;
    const auto [server, client] = connect_plain();
    server.collect();
    const std::string body = pattern(90 * KiB);
    const Outcome sent;
    client.send(gather("a", "b"));
    client.send(gather("head", borrow(body)), sent.completion());
    CHECK_SUCCESS(await(sent));
    await_messages(server, 2);
    CHECK((server.messages == std::vector<std::string>{"ab", "head" + body}));
}

TEST_CASE_FIXTURE(Rig, "a coroutine sends and writes gathers") {
    const auto [server, client] = connect();
    server.collect();
    const std::string body = pattern(200 * KiB);
    std::string memory(5 + body.size(), '.');
    const Region region = server_session->expose(memory, Access::write);
    const auto task = send_and_write(coro::Endpoint(client), region.key(server), body);
    await_messages(server, 2);
    CHECK((server.messages == std::vector<std::string>{"head" + body + "tail", "written"}));
    CHECK((memory == "12345" + body));
    run_until([&] { return task.is_done(); });
    CHECK_SUCCESS(task.error());
}
