#include "support/rig.hpp"

#include <algorithm>
#include <set>

using namespace test;

namespace {

/// siw knows memory only by its real address, unless it plays another adapter.
bool server_shows_real_addresses() {
    return setting().server == Transport::verbs && !setting().is_roce() && !std::getenv("TEST_ADAPTER");
}

} // namespace

TEST_CASE_FIXTURE(Rig, "the address in a key is random in all of its upper bits but the first, except on siw") {
    const Pair pair = connect();
    std::array<char, 64> memory{};
    std::set<std::uint64_t> shifts;
    std::uint64_t ever_set = 0;
    std::uint64_t ever_clear = 0;
    for (char& byte : memory) {
        const Region region = server_session->expose(std::span(&byte, 1), Access::read);
        const std::uint64_t address = region.key(pair.server).address();
        const std::uint64_t shift = address - reinterpret_cast<std::uintptr_t>(&byte);
        CHECK(shift % (4 * KiB) == 0);
        shifts.insert(shift);
        ever_set |= address;
        ever_clear |= ~address;
    }
    if (server_shows_real_addresses()) {
        CHECK((shifts == std::set<std::uint64_t>{0}));
        return;
    }
    CHECK(shifts.size() == memory.size());
    CHECK(((ever_set & ever_clear) >> 21) == (UINT64_MAX >> 22));
    CHECK((ever_set >> 63) == 0);
}

TEST_CASE_FIXTURE(Rig,
                  "a right rkey opens nothing with an address that is worked out from another key, except on siw") {
    const Pair pair = connect();
    const std::string memory = "yourshers.";
    const Region given = server_session->expose(std::span(memory).first(5), Access::read);
    const Region other = server_session->expose(std::span(memory).last(5), Access::read);
    const Outcome read;
    pair.client.read({given.key(pair.server).address() + 5, other.key(pair.server).rkey(), 5}, read.read_completion());
    await(read);
    CHECK(read.data() == (server_shows_real_addresses() ? "hers." : ""));
}

TEST_CASE_FIXTURE(Rig, "memory from allocate is zeroed, whatever message or buffer it held before") {
    const Pair pair = connect();
    std::size_t received = 0;
    pair.server.recv([&](Buffer) { ++received; });
    for (const std::size_t size : {std::size_t{20}, 3 * KiB, 100 * KiB}) {
        CAPTURE(size);
        const std::size_t expected = received + 1;
        pair.client.send(std::string(size, 's'));
        run_until([&] { return received == expected; });
        for (int round = 0; round < 2; ++round) {
            Buffer buffer = server_session->allocate(size);
            CHECK(buffer.text().find_first_not_of('\0') == std::string_view::npos);
            std::ranges::fill(buffer, std::byte{'b'});
        }
    }
}

TEST_CASE_FIXTURE(Rig, "a violation that only the owner can see ends that one connection, and touches nothing") {
    const Listener listener = listen();
    const Pair bystander = connect(listener);
    constexpr std::size_t guard = 4096;
    constexpr std::size_t size = 1000;
    const std::string original = pattern(guard + size + guard);
    std::string memory = original;
    const std::span<char> inside = std::span(memory).subspan(guard, size);
    const Region region = server_session->expose(inside, Access::read_write);
    const RemoteKey good = region.key(bystander.server);

    Region other;
    Region write_only;
    // The keys are built by hand, so that the sender's own checks pass.
    RemoteKey for_writing;
    std::optional<RemoteKey> for_reading;
    SUBCASE("a wrong key") {
        for_writing = {good.address(), good.rkey() ^ 0x10055, 8};
    }
    SUBCASE("a stale key") {
        const Region revoked = server_session->expose(inside, Access::read_write);
        for_writing = revoked.key(bystander.server);
    }
    SUBCASE("another session's key") {
        other = client_session->expose(inside, Access::read_write);
        for_writing = other.key(bystander.client);
    }
    SUBCASE("missing rights") {
        other = server_session->expose(inside, Access::read);
        const RemoteKey key = other.key(bystander.server);
        for_writing = {key.address(), key.rkey(), 8};
        write_only = server_session->expose(inside, Access::write);
        for_reading = RemoteKey(write_only.key(bystander.server).address(), write_only.key(bystander.server).rkey(), 8);
    }
    SUBCASE("one byte past the end") {
        for_writing = {good.address() + size - 7, good.rkey(), 8};
    }
    SUBCASE("one byte before the start") {
        for_writing = {good.address() - 1, good.rkey(), 8};
    }
    SUBCASE("an offset that wraps") {
        for_writing = {UINT64_MAX - 3, good.rkey(), 8};
    }

    const Pair writer = connect(listener);
    writer.client.write(for_writing, std::string(8, '!'));
    CHECK(await(writer.client.closed));
    CHECK(await(writer.server.closed));
    if (setting().server == Transport::software) {
        check_error(writer.server.closed.error(), std::errc::permission_denied);
    }
    const char* const how_it_is_told = setting().shares_memory ? "the peer says that this side" : "Terminate";
    if (!setting().is_lab()) check_error(writer.client.closed.error(), std::errc::permission_denied, {how_it_is_told});

    const Pair reader = connect(listener);
    const Outcome read;
    reader.client.read(for_reading.value_or(for_writing), read.read_completion());
    CHECK(await(read));
    CHECK(read.data().empty());
    CHECK(await(reader.client.closed));
    CHECK(await(reader.server.closed));

    CHECK((memory == original));
    check_works(bystander);
    const Outcome allowed;
    bystander.client.read(good, allowed.read_completion());
    CHECK_SUCCESS(await(allowed));
    CHECK((allowed.data() == original.substr(guard, size)));
}
