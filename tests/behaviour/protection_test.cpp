#include "support/rig.hpp"

using namespace test;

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
        for_writing = server_session->expose(inside, Access::read_write).key(bystander.server);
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
