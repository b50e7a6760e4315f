// keep_connected brings a client back after a link or its server has failed.

#include "paths/hosts.hpp"

#include <algorithm>
#include <cstring>
#include <iostream>

using namespace test;

namespace {

constexpr std::chrono::seconds keep_alive_timeout{4};

std::chrono::milliseconds now() {
    return std::chrono::milliseconds(uv_hrtime() / 1'000'000);
}

std::uint64_t word_in(const Buffer& bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    return word;
}

/// Writes and sends rising numbers as fast as they are confirmed. Each new endpoint checks that the server has all
/// that was.
class Counter {
public:
    explicit Counter(Session& session)
        : attempt_(session.keep_connected(Hosts::managed_server, [this](const Endpoint& server) { greet(server); })) {}
    ~Counter() { attempt_.cancel(); }

    /// Whether the newest endpoint has carried some load.
    bool is_busy() const { return confirmed_ > confirmed_at_greeting_ + 10; }

    Endpoint current;
    int endpoints = 0;
    int failures = 0;
    std::chrono::milliseconds greeted_at{};

private:
    void greet(const Endpoint& server) {
        current = server;
        ++endpoints;
        greeted_at = now();
        confirmed_at_greeting_ = confirmed_;
        server.on_close([this](const Error& error) { failures += error == std::errc::timed_out ? 1 : 0; });
        server.recv([this, messages = std::vector<std::string>()](Buffer message) mutable {
            messages.emplace_back(message.text());
            if (messages.size() == 2) check_earlier_work(Greeting(messages));
        });
    }

    void check_earlier_work(const Greeting& greeting) {
        if (greeting.last_number < confirmed_) FAIL_CHECK("a message that was confirmed has not arrived");
        current.read(greeting.key, [this, key = greeting.key](const Error& error, Buffer word) {
            if (error) return;
            if (word_in(word) < confirmed_) FAIL_CHECK("a write that was confirmed has not happened");
            count_up(key);
        });
    }

    void count_up(const RemoteKey& key) {
        const std::uint64_t number = ++started_;
        current.write(key, std::string(reinterpret_cast<const char*>(&number), sizeof number), [](const Error&) {});
        current.send(std::to_string(number), [](const Error&) {});
        current.read(key, [number](const Error& error, Buffer word) {
            if (!error && word_in(word) != number) FAIL_CHECK("a read has other bytes than were written");
        });
        // The read may pass a message that waits for credit, so only a flush confirms that.
        current.flush([this, key, number](const Error& error) {
            if (error) return;
            confirmed_ = number;
            count_up(key);
        });
    }

    Attempt attempt_;
    std::uint64_t started_ = 0;
    std::uint64_t confirmed_ = 0;
    std::uint64_t confirmed_at_greeting_ = 0;
};

} // namespace

TEST_CASE("a client under load goes on over the second link, and then over TCP") {
    const auto driver = in_own_process({"rxe", "siw"});
    if (!driver) return;
    const Hosts hosts(*driver);
    ManagedRig rig({.keep_alive_timeout = keep_alive_timeout});
    const auto server = hosts.start_server(rig);
    Counter counter(*rig.client_session);
    rig.run_until([&] { return counter.is_busy(); });
    const int first_link = link_of(counter.current);
    REQUIRE_MESSAGE(first_link != 0, counter.current.fallback_reason());

    for (const int next_link : {3 - first_link, 0}) {
        const int endpoints_before = counter.endpoints;
        hosts.cut(link_of(counter.current));
        const auto cut_at = now();
        rig.run_until([&] { return counter.endpoints > endpoints_before && counter.is_busy(); });
        const auto outage = counter.greeted_at - cut_at;
        std::cout << *driver << ": on link " << next_link << " after " << outage.count() << " ms\n";
        REQUIRE_MESSAGE(link_of(counter.current) == next_link, counter.current.fallback_reason());
        CHECK(outage < keep_alive_timeout + 2s);
    }
    CHECK(counter.endpoints == 3);
    CHECK(counter.failures == 2);
}

TEST_CASE("a hundred clients come back after a restart, all on an adapter, and not all at once") {
    const auto variant = in_own_process({"rxe", "siw"});
    if (!variant) return;
    constexpr std::size_t count = 100;
    allow_most_descriptors();
    const Hosts hosts(*variant);
    ManagedRig rig;
    auto server = hosts.start_server(rig);
    std::deque<Session> sessions;
    std::vector<std::chrono::milliseconds> arrivals;
    const auto note_arrival = [&](const Endpoint& client) {
        CHECK_MESSAGE(client.transport() == Transport::verbs, client.fallback_reason());
        client.on_close([](const Error& /*error*/) {});
        client.recv([](Buffer /*greeting*/) {});
        arrivals.push_back(now());
    };
    for (std::size_t index = 0; index < count; ++index) {
        // Half of them know an adapter's address, and may find the server's TCP port before its adapter's.
        const char* address = index % 2 == 0 ? Hosts::managed_server : "10.11.0.2:7471";
        sessions.emplace_back(&rig.loop).keep_connected(address, note_arrival);
        rig.run_until([&] { return arrivals.size() > index; });
    }

    server.reset();
    arrivals.clear();
    server = hosts.start_server(rig);
    rig.run_until([&] { return arrivals.size() >= count; }, 120s);
    const auto spread = arrivals.back() - arrivals.front();
    std::cout << *variant << ": they came back over " << spread.count() << " ms\n";
    CHECK(arrivals.size() == count);
    CHECK(spread > 100ms);
}

TEST_CASE("memory stays flat over fifty silent cuts" * doctest::test_suite("host")) {
    constexpr int rounds = 50;
    constexpr int rounds_to_warm_up = 5;
    const Hosts hosts("none");
    ManagedRig rig({.keep_alive_timeout = keep_alive_timeout});
    const auto server = hosts.start_server(rig);
    Counter counter(*rig.client_session);
    std::size_t heap = 0;
    std::size_t descriptors = 0;
    std::size_t servers_kib = 0;
    for (int round = 1; round <= rounds; ++round) {
        rig.run_until([&] { return counter.endpoints == round && counter.is_busy(); });
        if (round == rounds_to_warm_up) {
            heap = heap_in_use();
            descriptors = open_descriptors().size();
            servers_kib = status_of("RssAnon", server->id());
        }
        hosts.cut(0);
        rig.run_until([&] { return counter.failures == round; });
        hosts.mend(0);
    }
    rig.run_until([&] { return counter.endpoints > rounds && counter.is_busy(); });
    const std::size_t servers_kib_now = status_of("RssAnon", server->id());
    std::cout << "heap: " << heap << " and then " << heap_in_use() << " bytes; the server: " << servers_kib
              << " and then " << servers_kib_now << " KiB\n";
    CHECK(heap_in_use() < heap + 16 * KiB);
    CHECK(open_descriptors().size() == descriptors);
    CHECK(servers_kib_now < servers_kib + 256);
}
