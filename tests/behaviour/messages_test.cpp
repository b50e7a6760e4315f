#include "support/polling.hpp"
#include "support/rig.hpp"

#include <uvrdma/coro.hpp>

#include <algorithm>
#include <sstream>
#include <thread>

using namespace test;

namespace {

template <class Message>
concept SendsAlone = requires(Endpoint endpoint, Message message) {
    endpoint.send(std::move(message));
};

static_assert(SendsAlone<std::string_view> && SendsAlone<std::vector<std::byte>>);
static_assert(!SendsAlone<Borrowed<const std::byte>>, "a loan needs a callback");
static_assert(!SendsAlone<std::vector<int*>>, "an address means nothing to the peer");

template <class Range> std::string bytes_as_text(const Range& range) {
    return {reinterpret_cast<const char*>(std::data(range)), std::size(range) * sizeof(range[0])};
}

} // namespace

TEST_CASE_FIXTURE(Rig, "messages arrive whole and in order, whatever their size") {
    const auto [server, client] = connect();
    server.collect();
    std::vector<std::size_t> sizes{0, 1, 2, 3, 3 * MiB + 1, 5, MiB, 0};
    // Where inlining, frames, packing, offers and segments change over.
    for (const std::size_t edge : std::vector<std::size_t>{68, 116, 4084, 4096, 8192, 64724, 64736, 65536}) {
        sizes.insert(sizes.end(), {edge - 1, edge, edge + 1});
    }
    for (std::size_t index = 0; index < sizes.size(); ++index) client.send(pattern(sizes[index], index));
    await_messages(server, sizes.size());
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        CHECK_MESSAGE((server.messages[index] == pattern(sizes[index], index)), sizes[index], " bytes");
    }
}

TEST_CASE_FIXTURE(Rig, "every kind of payload sends its bytes") {
    const auto [server, client] = connect();
    server.collect();
    const char* pointer = "pointer";
    char array[] = {'a', 'b', '\0'}; // NOLINT(modernize-avoid-c-arrays): not a literal, so the zero counts
    const std::string lent = "lent";
    Buffer allocated = client_session->allocate(3);
    std::ranges::fill(allocated, std::byte{'z'});
    client.send("hello");
    client.send(pointer);
    client.send(array);
    client.send(std::string_view("view"));
    client.send(std::string("moved"));
    client.send(std::vector<unsigned char>{'v', 'e', 'c'});
    client.send(std::array{std::byte{'x'}});
    client.send(std::move(allocated));
    client.send(borrow(lent), [](const Error&) {});
    client.send({});
    await_messages(server, 10);
    CHECK(server.messages == std::vector<std::string>{"hello", "pointer", std::string("ab\0", 3), "view", "moved",
                                                      "vec", "x", "zzz", "lent", ""});
}

TEST_CASE_FIXTURE(Rig, "a range of numbers sends all of its bytes") {
    const auto [server, client] = connect();
    server.collect();
    const std::vector<float> floats{1.5F, -2, 3};
    const std::array<std::uint64_t, 2> counters{7, 1ULL << 60};
    const short shorts[] = {1, 0};
    client.send(floats);
    client.send(counters);
    client.send(shorts);
    client.send(std::span(floats).first(2));
    client.send(borrow(floats), [](const Error&) {});
    client.send(gather(shorts, floats));
    client.send(u"wide");
    await_messages(server, 7);
    CHECK(server.messages == std::vector{bytes_as_text(floats), bytes_as_text(counters), bytes_as_text(shorts),
                                         bytes_as_text(floats).substr(0, 8), bytes_as_text(floats),
                                         bytes_as_text(shorts) + bytes_as_text(floats),
                                         bytes_as_text(std::u16string_view(u"wide"))});
}

TEST_CASE_FIXTURE(Rig, "a pointer and a size send that many bytes, and an empty callback is no size") {
    const auto [server, client] = connect();
    server.collect();
    const std::string text("a\0bc", 4);
    const Outcome sent;
    client.send(text.c_str(), 3);
    client.send(static_cast<const void*>(text.data()), text.size(), sent.completion());
    client.send("none", std::size_t{0});
    client.send("all", {});
    client.send("all", nullptr);
    await_messages(server, 5);
    CHECK(server.messages == std::vector<std::string>{text.substr(0, 3), text, "", "all", "all"});
    CHECK_SUCCESS(await(sent));
}

TEST_CASE_FIXTURE(Rig, "a stream and a coroutine take a pointer and a size too") {
    const auto [server, client] = connect();
    server.collect();
    std::string memory(4, '.');
    const Region region = server_session->expose(memory, Access::write);
    const coro::Endpoint awaited(client);
    const auto written = awaited.write(region.key(server), "xyz", 2);
    const auto sent = awaited.send("abc", 2);
    await_messages(server, 1);
    CHECK(server.messages[0] == "ab");
    CHECK(memory == "xy..");

    const Pair streams = connect();
    std::string received;
    Stream(streams.server).read_start([&](const Error&, const Buffer& data) { received += data.text(); });
    const Stream writer(streams.client);
    writer.write("abc", 2);
    writer.write("!");
    run_until([&] { return received.ends_with('!'); });
    CHECK(received == "ab!");
}

TEST_CASE_FIXTURE(Rig, "a moved vector of numbers belongs to the operation") {
    const auto [server, client] = connect();
    server.collect();
    std::vector<double> numbers(MiB, 0.25);
    const std::string expected = bytes_as_text(numbers);
    client.send(std::move(numbers));
    CHECK(numbers.empty()); // NOLINT(bugprone-use-after-move): a copy would have left it full
    await_messages(server, 1);
    CHECK((server.messages[0] == expected));
}

TEST_CASE_FIXTURE(Rig, "a key is sent in the form that from_bytes reads") {
    const auto [server, client] = connect();
    server.collect();
    const RemoteKey key(0x1122334455667788, 99, 4096, Access::read);
    client.send(key);
    client.send(gather("key", key.slice(1, 2)));
    await_messages(server, 2);
    CHECK(RemoteKey::from_bytes(bytes_of(server.messages[0])) == key);
    CHECK(server.messages[1] == "key" + bytes_as_text(key.slice(1, 2).to_bytes()));
}

TEST_CASE_FIXTURE(Rig, "a message, an error, a transport and a protocol can be printed") {
    Buffer message = client_session->allocate(2);
    std::ranges::fill(message, std::byte{'z'});
    std::ostringstream out;
    out << message << ',' << Error(std::errc::timed_out, "too late") << ',' << Error() << ',' << Transport::verbs << ','
        << Protocol::framed << ',' << Protocol::plain;
    CHECK(out.str() == "zz,too late,no error,verbs,framed,plain");
}

TEST_CASE_FIXTURE(Rig, "a view is copied before the call returns, and a loan ends with the callback") {
    const auto [server, client] = connect();
    std::size_t count = 0;
    for (const std::size_t size : std::vector<std::size_t>{10, 20 * KiB, MiB}) {
        std::string memory = pattern(size, 1);
        client.send(memory);
        memory.assign(pattern(size, 2));
        const Outcome returned;
        client.send(borrow(memory), returned.completion());
        server.collect();
        CHECK_SUCCESS(await(returned));
        std::ranges::fill(memory, '!');
        await_messages(server, count += 2);
        CHECK((server.messages[count - 2] == pattern(size, 1)));
        CHECK((server.messages[count - 1] == pattern(size, 2)));
    }
}

TEST_CASE_FIXTURE(Rig, "messages wait before recv and during a pause, and the sender is held back") {
    const auto [server, client] = connect();
    SUBCASE("before recv") {}
    SUBCASE("paused") {
        server.collect();
        server.pause();
    }
    constexpr std::size_t count = 2000;
    std::size_t sent = 0;
    for (std::size_t index = 0; index < count; ++index) {
        client.send(pattern(1000, index), [&](const Error& error) { sent += error ? 0 : 1; });
    }
    run_for(100ms);
    CHECK(server.messages.empty());
    CHECK(sent < count / 2);
    CHECK(client.queued_bytes() > count / 2 * 1000);
    CHECK(client.counters().credit_stalls > 0);
    server.collect();
    server.resume();
    await_messages(server, count);
    run_until([&] { return sent == count; });
    CHECK(client.queued_bytes() == 0);
    CHECK(std::ranges::all_of(server.messages,
                              [seed = 0UL](const auto& text) mutable { return is_pattern(bytes_of(text), seed++); }));
}

TEST_CASE_FIXTURE(Rig, "pausing inside the callback stops the very next message") {
    const Pair pair = connect();
    int received = 0;
    pair.server.recv([&](Buffer) {
        ++received;
        pair.server.pause();
    });
    for (int index = 0; index < 3; ++index) pair.client.send("m");
    const Outcome flushed;
    pair.client.flush(flushed.completion());
    CHECK_SUCCESS(await(flushed));
    for (int expected = 1; expected <= 3; ++expected) {
        run_until([&] { return received >= expected; });
        run_for(5ms);
        CHECK(received == expected);
        pair.server.resume();
        CHECK(received == expected);
    }
}

TEST_CASE_FIXTURE(Rig, "kept buffers hold no credit, outlive the session and may end on another thread") {
    const auto [server, client] = connect();
    std::vector<Buffer> kept;
    server.recv([&](Buffer message) { kept.push_back(std::move(message)); });
    constexpr std::size_t count = 1500; // more than the largest window
    for (std::size_t index = 0; index < count; ++index) client.send(pattern(index == 7 ? MiB : 3000, index));
    run_until([&] { return kept.size() == count; });
    kept.push_back(server_session->allocate(MiB));
    fill_pattern(kept.back(), count);
    const Outcome sent;
    client.collect();
    server.send(borrow(kept.back()), sent.completion());
    CHECK_SUCCESS(await(sent));

    server_session.reset();
    std::size_t intact = 0;
    std::thread([&, handle = Endpoint(server)] {
        for (const Buffer& message : kept) intact += is_pattern(message, intact) ? 1 : 0;
        kept.clear();
    }).join();
    CHECK(intact == count + 1);
}

TEST_CASE_FIXTURE(Rig, "a message over the peer's max_message_size fails at the sender, alone") {
    server_options.max_message_size = 100 * KiB;
    const auto [server, client] = connect();
    server.collect();
    const Outcome too_large;
    client.send(pattern(100 * KiB + 1), too_large.completion());
    client.send(pattern(100 * KiB));
    check_error(await(too_large), std::errc::message_size, {"max_message_size", "100 KiB"});
    await_messages(server, 1);
    CHECK(server.messages[0].size() == 100 * KiB);
}

TEST_CASE_FIXTURE(Rig, "flush means that the peer's library has everything, not that it was processed") {
    const auto [server, client] = connect();
    for (std::size_t index = 0; index < 100; ++index) client.send(pattern(100, index));
    const Outcome small;
    client.flush(small.completion());
    CHECK_SUCCESS(await(small));
    CHECK(server.counters().messages_received == 0);

    client.send(pattern(6 * MiB));
    const Outcome large;
    client.flush(large.completion());
    run_for(50ms);
    CHECK(large.calls() == 0);
    server.collect();
    CHECK_SUCCESS(await(large));
    client.abort();
    await_messages(server, 101);
}

TEST_CASE_FIXTURE(Rig, "counters count") {
    const auto [server, client] = connect();
    std::string memory(100, 'x');
    const Region region = server_session->expose(memory, Access::read_write);
    server.collect();
    client.send("12345");
    client.send(pattern(100 * KiB));
    client.write(region.key(server), "abc");
    const Outcome read;
    client.read(region.key(server), read.read_completion());
    CHECK_SUCCESS(await(read));
    await_messages(server, 2);
    CHECK(client.counters().messages_sent == 2);
    CHECK(client.counters().bytes_sent == 100 * KiB + 5);
    CHECK(client.counters().bytes_written == 3);
    CHECK(client.counters().bytes_read == 100);
    CHECK(server.counters().messages_received == 2);
    CHECK(server.counters().bytes_received == 100 * KiB + 5);
    CHECK((client.counters().registered_bytes > 0) == (setting().client == Transport::verbs));
}

TEST_CASE("busy polling moves messages, keeps the loop awake for its time, and then lets it sleep") {
    std::chrono::microseconds time = longer_than_any_test;
    SUBCASE("its time is not over") {}
    SUBCASE("its time runs out") {
        time = 2ms;
    }
    Rig rig({.busy_poll = time});
    const Pair pair = rig.connect();
    for (int round = 0; round < 3; ++round) {
        rig.check_works(pair);
        if (time == longer_than_any_test) {
            CHECK(stays_awake(rig));
        } else {
            await_sleep(rig);
        }
    }
}

TEST_CASE("without busy polling, the loop sleeps between messages") {
    Rig rig;
    rig.check_works(rig.connect());
    CHECK_FALSE(stays_awake(rig));
}

TEST_CASE("busy polling serves more endpoints than it spins on, while callbacks end some of them") {
    std::chrono::microseconds time = longer_than_any_test;
    SUBCASE("its time is not over") {}
    SUBCASE("its time runs out") {
        time = 1s;
    }
    Rig rig({.busy_poll = time});
    const Listener listener = rig.listen();
    std::vector<Pair> pairs;
    pairs.reserve(40);
    for (int count = 0; count < 40; ++count) pairs.push_back(rig.connect(listener));
    std::size_t ended = 0;
    for (std::size_t index = 0; index < pairs.size(); index += 2) {
        pairs[index].server.recv([&, index](Buffer) {
            pairs[index].server.abort();
            ++ended;
        });
    }
    for (std::size_t index = 0; index < pairs.size(); index += 2) pairs[index].client.send("last");
    rig.run_until([&] { return ended == pairs.size() / 2; });
    for (std::size_t index = 1; index < pairs.size(); index += 2) rig.check_works(pairs[index]);
    if (time == longer_than_any_test) {
        CHECK(stays_awake(rig));
        for (const Pair& pair : pairs) pair.client.abort();
    }
    await_sleep(rig);
}

TEST_CASE_FIXTURE(Rig, "an array goes whole, and only a literal goes without its final zero") {
    const Pair pair = connect();
    pair.server.collect();
    // NOLINTBEGIN(*-c-arrays)
    char changing[] = {'a', 0};
    const char constant[] = {'b', 0};
    const unsigned char bytes[] = {'c', 0};
    static constexpr char no_text[] = {'d', 0};
    // NOLINTEND(*-c-arrays)
    pair.client.send(changing);
    pair.client.send(std::span(constant));
    pair.client.send(bytes);
    pair.client.send(std::span(no_text));
    pair.client.send("f\0g");
    pair.client.send(gather(u8"h", changing));
    await_messages(pair.server, 6);
    using namespace std::string_literals;
    CHECK((pair.server.messages == std::vector{"a\0"s, "b\0"s, "c\0"s, "d\0"s, "f\0g"s, "ha\0"s}));
}
