// How large messages from ordinary memory reach the device. This program counts its allocations and registrations.

#include "devices/lab.hpp"
#include "devices/registrations.hpp"
#include "support/own_process.hpp"
#include "support/process.hpp"

#include <atomic>

using namespace test;

namespace {

std::atomic<std::size_t> allocations;

struct Counts {
    std::size_t allocations = ::allocations;
    std::size_t registrations = count_registrations();
};

/// The library keeps what it frees, and allocates when more small objects are alive than ever before. Steady traffic
/// reaches its own peak only by rare chance, so this burst sets a higher one.
void fill_cache_of_small_objects(Rig& rig, const Pair& pair) {
    std::string memory(16, '.');
    const Region region = rig.server_session->expose(memory, Access::read_write);
    for (int count = 0; count < 100; ++count) pair.client.write(region.key(pair.server), memory);
    const Outcome flushed;
    pair.client.flush(flushed.completion());
    CHECK_SUCCESS(rig.await(flushed));
}

/// Keeps four messages in flight from ordinary memory into ordinary memory, and counts around the last 1,000.
std::array<Counts, 2> count_steady_messages(Rig& rig, const Pair& pair, std::size_t size) {
    constexpr std::size_t warm_up = 100;
    constexpr std::size_t total = warm_up + 1000;
    const std::string message = pattern(size);
    std::vector<std::byte> arena(size);
    std::array<Counts, 2> counts;
    std::size_t received = 0;
    pair.server.recv_into([&](std::size_t) { return std::span(arena); },
                          [&](const Error&, std::span<std::byte>) {
                              ++received;
                              if (received == warm_up) counts[0] = {};
                              if (received == total) counts[1] = {};
                          });
    std::size_t sent = 0;
    std::size_t finished = 0;
    const std::function<void()> send_next = [&] {
        if (sent == total) return;
        ++sent;
        pair.client.send(borrow(message), [&](const Error& error) {
            REQUIRE_MESSAGE(!error, error);
            ++finished;
            send_next();
        });
    };
    for (int count = 0; count < 4; ++count) send_next();
    rig.run_until([&] { return received == total && finished == total; }, 600s);
    CHECK(is_pattern(arena, 1));
    return counts;
}

struct StagingRig : LabRig {
    /// All that a client can read of the server's memory with these keys.
    std::string read_with(const std::vector<RemoteKey>& keys) {
        std::string seen;
        for (const RemoteKey& key : keys) {
            const Outcome read;
            connect().client.read(key, read.read_completion());
            await(read);
            seen += read.data();
        }
        return seen;
    }

    /// The client takes no message, so the server's offers stand.
    Pair connect_and_offer(char letter) {
        const Pair pair = connect();
        pair.server.send(std::string(400 * KiB + 1, letter), [](const Error&) {});
        run_for(100ms);
        return pair;
    }

    /// Sends `message` behind one that the receiver takes before it pauses, so that it has earned a full pipeline.
    void send_to_stalling_reader(const Endpoint& sender, Side& receiver, Payload message, Completion done = {}) {
        receiver.recv([&receiver](Buffer) { receiver.pause(); });
        sender.send(pattern(64 * KiB));
        sender.send(std::move(message), std::move(done));
        run_until([&] { return receiver.counters().messages_received == 1; });
        receiver.collect();
    }
};

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* malloc(std::size_t size) noexcept {
    ++allocations;
    return __libc_malloc(size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEST_CASE("steady large messages take no registration and no allocation, within 8 MiB of locked memory") {
    const auto variant = in_own_process({"rxe", "siw"}, as_ordinary_user(8 * MiB));
    if (!variant) return;
    LabRig rig;
    rig.host = device_of_type(*variant).host;
    for (const std::size_t size : {64 * KiB, MiB}) {
        CAPTURE(size);
        const Listener listener = rig.listen();
        const Pair pair = rig.connect(listener);
        listener.close(); // it would look at the machine's addresses now and then
        fill_cache_of_small_objects(rig, pair);
        const Counts at_first;
        const auto [before, after] = count_steady_messages(rig, pair, size);
        CHECK(before.registrations > at_first.registrations);
        CHECK(before.allocations > 0);
        CHECK(after.registrations == before.registrations);
        CHECK(after.allocations == before.allocations);
    }
}

TEST_CASE("32 paused receivers keep out neither a region nor the large messages of a 33rd connection") {
    const auto variant =
        in_own_process({"rxe", "siw", "rxe, in mid-stream", "siw, in mid-stream"}, as_ordinary_user(8 * MiB));
    if (!variant) return;
    StagingRig rig;
    rig.host = device_of_type(*variant).host;
    const Listener listener = rig.listen();
    for (int count = 0; count < 32; ++count) rig.connect(listener);
    const std::size_t left = 8 * MiB - status_of("VmPin") * KiB;
    const std::string held = pattern(600 * KiB);
    for (std::size_t index = 0; index < 32; ++index) {
        if (variant->ends_with("mid-stream")) {
            rig.send_to_stalling_reader(rig.connected[index], rig.accepted[index], held);
        } else {
            rig.connected[index].send(held);
        }
    }
    rig.run_for(200ms);
    const std::uint64_t held_for_first = rig.connected.front().counters().registered_bytes;
    CHECK(held_for_first > (variant->ends_with("mid-stream") ? 512 : 64) * KiB);
    CHECK(held_for_first < (variant->ends_with("mid-stream") ? 576 : 128) * KiB);
    {
        const std::string memory(left / 4 * 3 - 8 * KiB, '.');
        const Region region = rig.client_session->expose(memory, Access::read);
        CHECK_SUCCESS(thrown_by([&] { region.key(rig.connected.front()); }));
    }

    const Pair last = rig.connect(listener);
    last.server.recv([&](Buffer message) { last.server.send(std::move(message)); });
    last.client.collect();
    last.client.send(pattern(MiB));
    rig.await_messages(last.client, 1);
    CHECK((last.client.messages.front() == pattern(MiB)));

    for (std::size_t index = 0; index < 32; ++index) {
        Side& paused = rig.accepted[index];
        paused.collect();
        paused.resume();
        rig.await_messages(paused, 1);
        CHECK((paused.messages.front() == held));
    }
}

TEST_CASE_FIXTURE(StagingRig, "a peer that keeps an offer's key never reads what was meant for another") {
    on_each_device();
    const Openings openings;
    const Pair keeper = connect_and_offer('k');
    std::vector<RemoteKey> kept;
    for (const auto& [memory, key] : openings.all) {
        if (key.access() == Access::read && key.size() >= 64 * KiB) kept.push_back(key);
    }
    const std::string_view its_own("k\0", 2);
    const std::string at_first = read_with(kept);
    CHECK(contains(at_first, std::string(64 * KiB, 'k')));
    CHECK(at_first.find_first_not_of(its_own) == std::string::npos);

    keeper.client.collect();
    await_messages(keeper.client, 1);
    connect_and_offer('a');
    CHECK(read_with(kept).find_first_not_of(its_own) == std::string::npos);

    keeper.client.close();
    await(keeper.server.closed);
    connect_and_offer('b');
    CHECK(read_with(kept).empty());
}

TEST_CASE_FIXTURE(StagingRig, "staging is at most 512 KiB for a connection's offers, and goes back when it is idle") {
    on_each_device();
    const Pair pair = connect();
    const std::uint64_t at_first = pair.client.counters().registered_bytes;
    const std::size_t pinned_at_first = status_of("VmPin");
    send_to_stalling_reader(pair.client, pair.server, pattern(3 * MiB));
    run_until([&] { return pair.client.counters().registered_bytes >= at_first + 512 * KiB; });
    run_for(100ms);
    CHECK(pair.client.counters().registered_bytes == at_first + 512 * KiB);
    pair.server.resume();
    await_messages(pair.server, 1);
    poll_until([&] { return status_of("VmPin") < pinned_at_first + 64; }, 20s);
    CHECK(pair.client.counters().registered_bytes == at_first);
}

TEST_CASE_FIXTURE(LabRig, "a huge write is registered where it lies, and memory from allocate only once") {
    on_each_device();
    const Pair pair = connect();
    std::string target(6 * MiB, '.');
    const Region region = server_session->expose(target, Access::write);
    const RemoteKey key = region.key(pair.server);
    const auto registrations_for = [&](std::span<const std::byte> data) {
        const Counts before;
        const Outcome flushed;
        pair.client.write(key, borrow(data), [](const Error&) {});
        pair.client.flush(flushed.completion());
        CHECK_SUCCESS(await(flushed));
        return Counts().registrations - before.registrations;
    };
    registrations_for(client_session->allocate(64 * KiB)); // the trial of windows registers a page, once
    const Buffer allocated = client_session->allocate(6 * MiB);
    CHECK(registrations_for(allocated) == 1);
    CHECK(registrations_for(allocated) == 0);
    CHECK(registrations_for(bytes_of(pattern(6 * MiB))) >= 6);
    CHECK(is_pattern(bytes_of(target), 1));
}

TEST_CASE_FIXTURE(StagingRig, "a huge message is lent where it lies until it is taken, but never on siw") {
    const bool is_in_place = &on_each_device() == &roce;
    const Pair pair = connect();
    const std::uint64_t at_first = pair.server.counters().registered_bytes;
    const std::string message = pattern(4 * MiB);
    const Openings openings;
    const Outcome sent;
    send_to_stalling_reader(pair.server, pair.client, borrow(message), sent.completion());
    const std::size_t lent = is_in_place ? message.size() : 512 * KiB;
    run_until([&] { return pair.server.counters().registered_bytes >= at_first + lent; });

    std::vector<RemoteKey> keys;
    for (const auto& [memory, key] : openings.into(bytes_of(message))) keys.push_back(key);
    CHECK((read_with(keys) == (is_in_place ? message : "")));

    pair.client.resume();
    await_messages(pair.client, 1);
    CHECK_SUCCESS(await(sent));
    CHECK((pair.client.messages.front() == message));
    CHECK(read_with(keys).empty());
    poll_until([&] { return pair.server.counters().registered_bytes == at_first; }, 20s);
}

TEST_CASE_FIXTURE(LabRig, "on RoCE each piece of a huge message is registered on both sides") {
    host = roce.host;
    const Pair pair = connect();
    pair.server.collect();
    const Counts before;
    pair.client.send(pattern(16 * MiB));
    await_messages(pair.server, 1);
    CHECK(Counts().registrations - before.registrations >= 32);
    CHECK((pair.server.messages.front() == pattern(16 * MiB)));
}
